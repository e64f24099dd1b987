//! Changes that are read from the newest version back: `ORDER BY position DESC LIMIT n`, and `iceberg_log`.

use std::path::Path;

use serde_json::json;

use crate::java;
use crate::support::table::Table;
use crate::support::{Db, Rng};

#[tokio::test]
async fn the_newest_changes_need_only_the_newest_versions() {
    let db = Db::with(&Table::large(100)).await;
    for (sql, row, oldest_read) in [
        ("SELECT new_value FROM t.property_changes ORDER BY position DESC LIMIT 1", "100", 90),
        ("SELECT position FROM t.metadata_changes ORDER BY position DESC, kind LIMIT 1", "0", 90),
        (
            "SELECT position FROM t.property_changes WHERE new_value = '95' ORDER BY position DESC LIMIT 1",
            "-5",
            70,
        ),
    ] {
        db.store.reads();
        assert_eq!(db.rows(sql).await, [row]);
        assert!(db.store.reads().versions()[0] >= oldest_read, "{sql}");
    }
}

#[tokio::test]
async fn they_equal_the_end_of_a_whole_scan_whatever_is_missing() {
    let mut with_rows = 0;
    for seed in 0..40 {
        let (mut rng, mut table) = (Rng(seed), Table::new(30));
        for n in 1..=30 {
            table.version(n)["properties"] = (0..rng.below(4))
                .map(|key| (format!("k{key}"), json!(rng.below(2).to_string())))
                .collect();
        }
        let db = Db::with(&table).await;
        let odds = rng.pick(&[2, 3, 10]);
        (1..30).filter(|_| rng.one_in(odds)).for_each(|number| db.store.remove(&table.key(number)));
        db.rows(&format!("SET datafusion.execution.batch_size = {}", rng.pick(&[1, 2, 3, 8192])))
            .await;
        let filters = [
            "true",
            "position % 3 = 0",
            "position < -9",
            "position IN (-1, -7, -8, -20)",
            "change = 'added'",
            "kind = 'gap'",
        ];
        let (filter, limit) = (rng.pick(&filters), rng.pick(&[1, 2, 5, 20, 500]));
        let columns = "position, kind, subject, change, old_value, new_value, previous_timestamp, missing_versions";
        let order = "ORDER BY position DESC, kind DESC, subject DESC, change";
        let whole = db
            .rows(&format!("SELECT {columns} FROM t.metadata_changes WHERE {filter} {order}"))
            .await;
        let newest = db
            .rows(&format!(
                "SELECT {columns} FROM t.metadata_changes WHERE {filter} {order} LIMIT {limit}"
            ))
            .await;
        assert_eq!(newest, whole[..limit.min(whole.len())], "{seed}: {filter}");
        let log = format!(
            "SELECT {columns} FROM iceberg_log('t') WHERE kind <> 'other' AND {filter} {order}"
        );
        assert_eq!(db.rows(&log).await, whole, "{seed}: {filter}");
        with_rows += usize::from(!whole.is_empty());
    }
    assert!(with_rows > 30);
}

/// Java recorded the step that wrote each version.
#[tokio::test]
async fn the_log_calls_each_move_by_its_name() {
    let actions = [
        ("roll back", "rollback"),
        ("cherry-pick", "publish"),
        ("fast-forward", "fast-forward"),
        ("set the current", "reset"),
        ("replace", "replace"),
    ];
    let mut named = 0;
    for name in java::NAMES {
        let (db, folder) = (Db::new().await, Path::new("sql-tests/tables/java").join(name));
        db.open(folder.to_str().unwrap());
        let commits = java::expected(&folder, "commits");
        for row in db.json("SELECT position, action FROM iceberg_log('t') WHERE kind = 'ref' AND change = 'moved'").await {
            let step = commits[commits.len() - 1 - row["position"].as_i64().unwrap().unsigned_abs() as usize]["step"].as_str().unwrap();
            let action = actions.iter().find(|(start, _)| step.starts_with(start)).map(|(_, action)| *action);
            assert_eq!(row["action"], action.unwrap_or("commit"), "{name}: {step}");
            named += usize::from(action.is_some());
        }
        let positions = db.rows("SELECT DISTINCT position FROM t.versions ORDER BY 1 DESC").await;
        let mut logged = db.rows("SELECT position FROM iceberg_log('t')").await;
        logged.dedup();
        assert_eq!(logged, positions, "{name}");
    }
    assert_eq!(named, 6);
}

#[tokio::test]
async fn the_log_has_a_row_for_a_version_that_changed_nothing_else() {
    let mut table = Table::new(3);
    for number in [2, 3] {
        let time = table.version(number)["last-updated-ms"].clone();
        *table.version(number) = table.version(1).clone();
        table.version(number)["last-updated-ms"] = time;
        table.version(number)["statistics"] =
            json!([{"snapshot-id": 1, "statistics-path": "s3://b/t/1.stats"}]);
    }
    let rows = Db::with(&table)
        .await
        .rows("SELECT position, kind, change, new_value FROM iceberg_log('t') WHERE position > -2")
        .await;
    assert_eq!(rows, ["0|other|changed|NULL", "-1|statistics|added|s3://b/t/1.stats"]);
}
