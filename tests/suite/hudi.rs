//! `hudi_timeline`. The Iceberg side is constructed from XTable's source throughout; the timelines
//! are constructed too, but for the six real ones at the end.

use serde_json::{Value, json};

use crate::support::table::*;
use crate::support::{Db, assert_has, shared};

const EARLY: &str = "latestTableOperationId";
const LATER: &str = "latestTableOperationIdentifier";
const ICEBERG: &str = "hoodie.table.format=ICEBERG";
const NATIVE: &str = "hoodie.table.format=native";

/// Hudi's time, `minute` minutes into 2026.
fn t(minute: u32) -> String {
    format!("2026010100{minute:02}00000")
}

fn iso(minute: u32) -> String {
    format!("2026-01-01T00:{minute:02}:00Z")
}

/// What the pluggable format records for an instant.
fn records(field: &str, requested: u32, completed: u32, action: &str) -> Value {
    let instant = json!({"action": action, "ts": t(requested), "state": "COMPLETED", "requestedTime": t(requested), "completionTime": t(completed)});
    let identifier = t(if field == EARLY { completed } else { requested });
    let sync = json!({"lastInstantSynced": iso(completed), "version": 0, "sourceTableFormat": "HUDI", "sourceIdentifier": identifier, field: instant.to_string()});
    json!({"XTABLE_METADATA": sync.to_string()})
}

/// What an out-of-band sync records.
fn synced(last: u32, pending: &[u32]) -> Value {
    let pending: Vec<_> = pending.iter().copied().map(iso).collect();
    let sync = json!({"lastInstantSynced": iso(last), "instantsToConsiderForNextSync": pending, "sourceTableFormat": "HUDI", "sourceIdentifier": t(last)});
    json!({"XTABLE_METADATA": sync.to_string()})
}

/// One line of snapshots, numbered from 1.
fn iceberg(summaries: &[Value]) -> Table {
    let mut table = Table::new(1);
    let snapshot = |(summary, id): (&Value, i64)| json!({"snapshot-id": id, "parent-snapshot-id": id - 1, "timestamp-ms": START + id, "summary": summary});
    table.version(1)["snapshots"] = summaries.iter().zip(1..).map(snapshot).collect();
    table.version(1)["current-snapshot-id"] = json!(summaries.len());
    table
}

/// `files` are names such as `1_2.commit`, with times in minutes, each with any content after `=`.
async fn open(properties: &str, files: &[&str], table: &Table) -> Db {
    let db = Db::with(table).await;
    db.open("s3://b/t");
    db.store.put_file(
        "t/.hoodie/hoodie.properties",
        format!("#Updated at 2026-01-01T00\\:00\nhoodie.table.version=8\n{properties}\n"),
    );
    for file in files {
        let (name, content) = file.split_once('=').unwrap_or((file, ""));
        let (times, rest) = name.split_once('.').unwrap();
        let times: Vec<_> = times.split('_').map(|minute| t(minute.parse().unwrap())).collect();
        db.store.put_file(
            &format!("t/.hoodie/timeline/{}.{rest}", times.join("_")),
            content.to_owned(),
        );
    }
    db
}

/// Minute, action, Hudi's state, the state that counts, status, visibility, snapshot.
async fn timeline(db: &Db) -> Vec<String> {
    db.rows("SELECT CAST(substr(requested_time, 11, 2) AS INT), action, left(hudi_state, 1), left(state, 1), iceberg_status, data_visible, snapshot_id FROM t.hudi_timeline").await
}

async fn notes(db: &Db) -> String {
    db.one("SELECT note FROM t.hudi_timeline").await
}

fn undoes(minute: u32) -> String {
    json!({"commitsRollback": [t(minute)]}).to_string()
}

#[tokio::test]
async fn a_writer_that_died_between_the_two_commits_leaves_an_inflight_instant() {
    for field in [EARLY, LATER] {
        let files = [
            "1.commit.requested",
            "1.inflight",
            "1_2.commit",
            "3_4.clean",
            "5_6.commit",
            "7.inflight",
            "8.clustering.requested",
            "9.commit.crc",
        ];
        let db = open(
            ICEBERG,
            &files,
            &iceberg(&[records(field, 1, 2, "commit"), records(field, 3, 4, "clean")]),
        )
        .await;
        let expected = [
            "1|commit|C|C|recorded|true|1",
            "3|clean|C|C|recorded|NULL|2",
            "5|commit|C|I|missing|false|NULL",
            "7|commit|I|I|pending|false|NULL",
            "8|clustering|R|R|pending|false|NULL",
        ];
        assert_eq!(timeline(&db).await, expected);
        let reads = db.store.reads();
        assert_eq!(reads.lists, ["t/.hoodie/timeline"]);
        assert!(reads.gets.iter().all(|key| !key.contains("timeline/")));

        db.open("s3://b/t/metadata/v1.metadata.json");
        assert_has(&notes(&db).await, &["newer than the pinned metadata file"]);
    }
}

#[tokio::test]
async fn an_instant_predates_retained_snapshots_only_on_both_clocks() {
    let db = open(
        ICEBERG,
        &["1_2.commit", "3_9.commit", "4_8.commit", "5_6.commit"],
        &iceberg(&[records(LATER, 4, 8, "commit")]),
    )
    .await;
    let expected = [
        "1|commit|C|C|covered|true|NULL",
        "3|commit|C|I|missing|false|NULL",
        "4|commit|C|C|recorded|true|1",
        "5|commit|C|I|missing|false|NULL",
    ];
    assert_eq!(timeline(&db).await, expected);
}

#[tokio::test]
async fn only_the_later_generation_ignores_snapshots_off_the_current_line() {
    for (field, expected) in
        [(EARLY, "3|commit|C|C|recorded|false|2"), (LATER, "3|commit|C|I|missing|false|NULL")]
    {
        let mut table = iceberg(&[records(field, 1, 2, "commit"), records(field, 3, 4, "commit")]);
        table.version(1)["current-snapshot-id"] = json!(1);
        assert_eq!(
            timeline(&open(ICEBERG, &["1_2.commit", "3_4.commit"], &table).await).await[1],
            expected
        );
    }
}

#[tokio::test]
async fn rollback_is_told_from_archival() {
    for (field, still_visible) in [(LATER, false), (EARLY, true)] {
        let table = iceberg(&[
            records(field, 1, 2, "commit"),
            records(field, 3, 4, "commit"),
            records(field, 5, 6, "commit"),
            records(field, 7, 8, "rollback"),
        ]);
        let db =
            open(ICEBERG, &["3_4.commit", &format!("7_8.rollback={}", undoes(5))], &table).await;
        let victim = format!("5|commit|NULL|NULL|rolled_back|{still_visible}|3");
        let rollback = format!("7|rollback|C|C|recorded|{}|4", !still_visible);
        assert_eq!(
            timeline(&db).await,
            ["1|commit|NULL|C|recorded|true|1", "3|commit|C|C|recorded|true|2", &victim, &rollback]
        );
        assert_has(&notes(&db).await, &["archived", &format!("undone by the rollback {}", t(7))]);

        db.store.reads();
        assert_eq!(
            db.rows("SELECT requested_time, hudi_state, snapshot_id FROM t.hudi_timeline")
                .await
                .len(),
            4
        );
        assert!(db.store.reads().gets.iter().all(|key| !key.ends_with(".rollback")));
    }
}

#[tokio::test]
async fn a_savepoint_never_matches_its_commits_snapshot() {
    let files = [
        "1_2.commit",
        "1.savepoint.inflight",
        "1_5.savepoint",
        "6.clustering.requested",
        "6_7.replacecommit",
        "8_9.restore",
    ];
    let early = open(
        ICEBERG,
        &files,
        &iceberg(&[records(EARLY, 1, 2, "commit"), records(EARLY, 6, 7, "replacecommit")]),
    )
    .await;
    let expected = [
        "1|commit|C|C|recorded|true|1",
        "1|savepoint|C|I|missing|NULL|NULL",
        "6|replacecommit|C|C|recorded|true|2",
        "8|restore|C|I|missing|false|NULL",
    ];
    assert_eq!(timeline(&early).await, expected);
    assert_has(
        &notes(&early).await,
        &["no snapshot for a savepoint", "completes a clustering", "does not support restore"],
    );
    let later = open(
        ICEBERG,
        &files[..3],
        &iceberg(&[records(LATER, 1, 2, "commit"), records(LATER, 1, 5, "savepoint")]),
    )
    .await;
    assert_eq!(
        timeline(&later).await,
        ["1|commit|C|C|recorded|true|1", "1|savepoint|C|C|recorded|NULL|2"]
    );
}

#[tokio::test]
async fn out_of_band_sync_covers_what_preceded_it_but_for_what_was_pending() {
    let files = ["1_2.commit", "3_8.commit", "4_5.commit", "9_10.commit"];
    let db = open(NATIVE, &files, &iceberg(&[synced(4, &[3])])).await;
    let expected = [
        "1|commit|C|C|covered|true|NULL",
        "3|commit|C|C|missing|false|NULL",
        "4|commit|C|C|recorded|true|1",
        "9|commit|C|C|missing|false|NULL",
    ];
    assert_eq!(timeline(&db).await, expected);

    // The late finisher moves `lastInstantSynced` back, which undoes nothing.
    let db = open(
        NATIVE,
        &["3_8.commit", "4_5.commit", "6_7.commit"],
        &iceberg(&[synced(6, &[3]), synced(3, &[])]),
    )
    .await;
    assert_eq!(
        timeline(&db).await,
        [
            "3|commit|C|C|recorded|true|2",
            "4|commit|C|C|covered|true|NULL",
            "6|commit|C|C|recorded|true|1"
        ]
    );
}

#[tokio::test]
async fn old_releases_record_the_sync_only_in_properties() {
    let flat = json!({"ONETABLE_LAST_INSTANT_SYNCED": iso(4), "INFLIGHT_COMMITS_TO_CONSIDER_FOR_NEXT_SYNC": iso(3)});
    let one_key = json!({"XTABLE_METADATA": json!({"lastInstantSynced": iso(4), "instantsToConsiderForNextSync": [iso(3)]}).to_string()});
    for properties in [flat, one_key] {
        let mut table = iceberg(&[json!({"operation": "append"})]);
        table.version(1)["properties"] = properties;
        let db = open(NATIVE, &["3_6.commit", "4_5.commit"], &table).await;
        assert_eq!(
            timeline(&db).await,
            ["3|commit|C|C|missing|false|NULL", "4|commit|C|C|covered|true|NULL"]
        );
    }
}

#[tokio::test]
async fn log_files_stay_invisible_until_their_compaction_reaches_iceberg() {
    let wrote = |name: &str, group: &str, path: &str| {
        format!(
            "{name}={}",
            json!({"partitionToWriteStats": {"p": [{"fileId": group, "path": path}]}})
        )
    };
    let files = [
        wrote("1_2.deltacommit", "f", "p/f_0_1.parquet"),
        wrote("3_4.deltacommit", "f", "p/.f_3.log.1_0"),
        wrote("5_6.deltacommit", "g", "p/.g_5.log.1_0"),
        "7.compaction.inflight".into(),
        wrote("7_8.commit", "f", "p/f_0_7.parquet"),
    ];
    let properties = format!("{NATIVE}\nhoodie.table.type=MERGE_\\\n  ON_READ");
    for (last, expected) in
        [(5, ["true", "false", "false", "false"]), (7, ["true", "true", "false", "true"])]
    {
        let db = open(
            &properties,
            &files.each_ref().map(String::as_str),
            &iceberg(&[synced(last, &[])]),
        )
        .await;
        assert_eq!(db.rows("SELECT data_visible FROM t.hudi_timeline").await, expected);
        assert_has(&notes(&db).await, &["until compaction"]);

        db.store.put_file(
            &format!("t/.hoodie/timeline/{}_{}.deltacommit", t(3), t(4)),
            "Obj\x01 damaged",
        );
        db.fails(
            "SELECT data_visible FROM t.hudi_timeline",
            &[".deltacommit", "not readable Avro"],
        )
        .await;
        assert_eq!(db.rows("SELECT iceberg_status FROM t.hudi_timeline").await.len(), 4);
    }
}

#[tokio::test]
async fn a_foreign_or_unreadable_snapshot_has_a_row_of_its_own() {
    let by_file_name = json!({"lastInstantSynced": iso(9), LATER: format!("{}.commit", t(3))});
    let summaries = [
        records(LATER, 1, 2, "commit"),
        json!({"operation": "replace"}),
        json!({"XTABLE_METADATA": "{"}),
        json!({"XTABLE_METADATA": by_file_name.to_string()}),
    ];
    let db = open(ICEBERG, &["1_2.commit", "3_4.commit"], &iceberg(&summaries)).await;
    let expected = [
        "1|commit|C|C|recorded|true|1",
        "3|commit|C|C|recorded|true|4",
        "NULL|NULL|NULL|NULL|foreign|true|2",
        "NULL|NULL|NULL|NULL|foreign|true|3",
    ];
    assert_eq!(timeline(&db).await, expected);
    assert_has(&notes(&db).await, &["a Hudi writer fails on it", "cannot be read"]);
}

#[tokio::test]
async fn without_hoodie_only_a_hudi_source_gives_rows() {
    assert_eq!(timeline(&Db::with(&Table::new(2)).await).await, [""; 0]);
    let db = Db::with(&iceberg(&[records(LATER, 1, 2, "commit")])).await;
    assert_eq!(timeline(&db).await, ["1|commit|NULL|C|recorded|true|1"]);
    assert_has(&notes(&db).await, &["no .hoodie/"]);

    let from_delta = json!({"XTABLE_METADATA": json!({"lastInstantSynced": iso(1), "sourceTableFormat": "DELTA"}).to_string()});
    assert_eq!(
        timeline(&open(NATIVE, &["1_2.commit"], &iceberg(&[from_delta])).await).await,
        [""; 0]
    );
}

#[tokio::test]
async fn with_a_catalog_the_base_path_is_the_data_path() {
    let db = open(NATIVE, &["1_2.commit"], &Table::new(1)).await;
    let mut table = iceberg(&[synced(1, &[])]).at("warehouse/ns/t");
    (table.version(1)["location"], table.version(1)["properties"]) =
        (json!("s3://b/warehouse/ns/t"), json!({"write.data.path": "s3a://b/t"}));
    table.write(&db.store);
    db.history.attach_catalog("c", [("uri", "s3://b/warehouse")]);
    assert_eq!(
        db.one("SELECT table_name, hudi_state, iceberg_status FROM c.all_tables.hudi_timeline")
            .await,
        "t|COMPLETED|recorded"
    );

    db.open(&table.at("backup").write(&db.store));
    assert_eq!(
        db.one("SELECT hudi_state, iceberg_status FROM t.hudi_timeline").await,
        "NULL|recorded"
    );
}

/// A real timeline, read where it lies, under a constructed Iceberg table.
async fn real(name: &str, table: Table) -> (Db, tempfile::TempDir) {
    let (db, folder) = (Db::new().await, tempfile::tempdir().unwrap());
    let hoodie = shared(&format!("hudi/timelines/{name}/.hoodie"));
    std::os::unix::fs::symlink(hoodie, folder.path().join(".hoodie")).unwrap();
    table.copy_to(folder.path());
    db.open(folder.path().to_str().unwrap());
    (db, folder)
}

fn sync_of(time: &str) -> Value {
    let last = chrono::NaiveDateTime::parse_from_str(time, "%Y%m%d%H%M%S%3f")
        .unwrap()
        .and_utc()
        .to_rfc3339();
    json!({"XTABLE_METADATA": json!({"lastInstantSynced": last, "sourceTableFormat": "HUDI"}).to_string()})
}

#[tokio::test]
#[ignore = "needs ../shared/hudi"]
async fn the_six_real_timelines() {
    // The counts are those of the samples' README.
    let timelines = [
        ("v6_cow_overwrite", "commit|2 replacecommit|1"),
        ("v6_mor_rollback", "deltacommit|2 rollback|1"),
        ("v8_cow", "commit|2"),
        ("v8_mor_compaction", "commit|1 deltacommit|6 indexing|1"),
        ("v9_mor_rollback", "deltacommit|2 rollback|1"),
        ("v9_mor_services", "commit|1 deltacommit|10 indexing|2 replacecommit|2"),
    ];
    for (name, expected) in timelines {
        let (db, _folder) = real(name, iceberg(&[sync_of("20300101000000000")])).await;
        let sql = "SELECT action, count(*) FROM t.hudi_timeline WHERE hudi_state = 'COMPLETED' AND iceberg_status = 'covered' \
                   AND (data_visible IS NULL) = (action IN ('rollback', 'indexing')) GROUP BY 1 ORDER BY 1";
        assert_eq!(db.rows(sql).await.join(" "), expected, "{name}");
        assert_eq!(
            db.one("SELECT count(completion_time) > 0 FROM t.hudi_timeline").await,
            (!name.starts_with("v6")).to_string()
        );
    }
    for (name, victim) in
        [("v6_mor_rollback", "20250126040826878"), ("v9_mor_rollback", "20260403184242950")]
    {
        let (db, _folder) = real(name, iceberg(&[sync_of(victim)])).await;
        assert_eq!(db.one("SELECT requested_time, data_visible FROM t.hudi_timeline WHERE iceberg_status = 'rolled_back'").await, format!("{victim}|true"));
    }
    // One insert, four updates, the compaction 20251220210129235, and one more update.
    let visible = "SELECT data_visible FROM t.hudi_timeline WHERE action = 'deltacommit' AND hudi_state IS NOT NULL";
    let (db, _folder) = real("v8_mor_compaction", iceberg(&[sync_of("20251220210128625")])).await;
    assert_eq!(db.rows(visible).await, ["true", "false", "false", "false", "false", "false"]);
    let (db, _folder) = real("v8_mor_compaction", iceberg(&[sync_of("20251220210130911")])).await;
    assert_eq!(db.rows(visible).await, ["true", "true", "true", "true", "true", "false"]);

    let mut from_delta = iceberg(&[json!({})]);
    let sample: Value = serde_json::from_slice(
        &std::fs::read(shared("hudi/xtable/java_xtable_iceberg_properties.json")).unwrap(),
    )
    .unwrap();
    from_delta.version(1)["properties"] = sample.get("properties").unwrap_or(&sample).clone();
    assert_eq!(timeline(&real("v8_cow", from_delta).await.0).await, [""; 0]);
}
