//! Seeded faults in stores and catalogs. Every run ends in the right rows, or in an error that
//! names the file and the cause.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::GetRange;
use parking_lot::Mutex;
use serde_json::json;

use crate::support::http::{Ending, Request, Response, Server};
use crate::support::store::denied;
use crate::support::table::*;
use crate::support::{Db, Rng, assert_has, lines};

/// Only there to turn a hang into a failure.
const HANG: Duration = Duration::from_secs(120);

fn faulty(rng: &mut Rng, request: &Request, sound: impl Fn(&str) -> Response) -> Response {
    let range = request.header("range");
    let xml =
        |code: &str| format!("<Error><Code>{code}</Code><Token-0>session-secret</Token-0></Error>");
    match rng.below(9) {
        0 => Response::new(403, xml("AccessDenied")),
        1 => Response::new(400, xml("ExpiredToken")),
        2 => Response::new(429, xml("SlowDown")).header("Retry-After", 0),
        3 => Response::new(rng.pick(&[500, 502, 503]), "<html>Bad Gateway</html>"),
        4 | 5 => sound(range).ending(Ending::ResetMidBody),
        6 => sound(range).ending(rng.pick(&[Ending::StallMidBody, Ending::NoAnswer])),
        _ => sound(""),
    }
}

/// A REST catalog and its S3 store on one mock server, through the real clients.
#[tokio::test(flavor = "multi_thread")]
async fn faults_end_in_the_right_rows_or_a_clear_error() {
    let db = Db::new().await;
    let table = Table { padding: 150, order: PYICEBERG, ..Table::new(5) };
    table.write(&db.store);
    let (rng, healthy) = (Arc::new(Mutex::new(Rng(0))), Arc::new(AtomicBool::new(true)));
    let (store, dice, is_healthy) = (db.store.clone(), rng.clone(), healthy.clone());
    let server = Server::start(move |request| {
        let sound = |range: &str| match request.path() {
            "/v1/config" => Response::json(json!({})),
            "/v1/namespaces/ns/tables/t" => Response::json(
                json!({"metadata-location": "s3://lake/t/metadata/v5.metadata.json"}),
            ),
            path => Response::object(store.file(path.trim_start_matches("/lake/")), range),
        };
        let mut dice = dice.lock();
        if is_healthy.load(SeqCst) || !dice.one_in(5) {
            sound(request.header("range"))
        } else {
            faulty(&mut dice, request, sound)
        }
    })
    .await;
    let properties = [
        ("uri", &*server.url),
        ("s3.endpoint", &server.url),
        ("s3.region", "r"),
        ("s3.access-key-id", "id"),
        ("s3.secret-access-key", "key-secret"),
        ("s3.session-token", "session-secret"),
    ];
    let sql = "SELECT properties['n'] FROM c.ns.t.table_properties_log";

    let (mut answered, mut refused) = (0, 0);
    for seed in 0..40 {
        db.history.attach_catalog("c", properties.into_iter().chain([("timeout-ms", "1000")]));
        for setting in ["timeout_ms = 1000", "cache_bytes = 0"] {
            db.set(setting).await;
        }
        db.set("cache_bytes = '1MiB'").await;
        *rng.lock() = Rng(seed);
        healthy.store(false, SeqCst);
        match tokio::time::timeout(HANG, db.batches(sql)).await.expect("the query hangs") {
            Ok(batches) => {
                assert_eq!(lines(&batches), numbers(1..=5), "seed {seed}");
                answered += 1;
            }
            Err(error) => {
                let error = error.to_string();
                assert!(
                    error.contains("table c.ns.t")
                        && (error.contains(".metadata.json")
                            || error.contains("server")
                            || error.contains(&server.url)),
                    "{error}"
                );
                assert!(
                    [
                        "access denied",
                        "timed out",
                        "broke off",
                        "answered",
                        "status code",
                        "failed"
                    ]
                    .iter()
                    .any(|cause| error.contains(cause)),
                    "{error}"
                );
                assert!(!error.contains("-secret"), "{error}");
                refused += 1;
            }
        }
        healthy.store(true, SeqCst);
        db.set("timeout_ms = 30000").await;
        db.set("catalog.c.\"timeout-ms\" = 30000").await;
        assert_eq!(db.rows(sql).await, numbers(1..=5), "seed {seed}: a failure was cached");
    }
    assert!(answered > 5 && refused > 5, "{answered} answered, {refused} refused");
    assert_eq!(*db.warnings.lock(), [""; 0], "a fault was taken for a missing version");
}

#[tokio::test]
async fn denied_is_never_missing_and_absence_is_never_cached() {
    let table = Table::new(3);
    let db = Db::with(&table).await;
    db.set("cache_bytes = '1MiB'").await;
    db.store.before_read(|_, key, _| if key.contains("v2") { Err(denied(key)) } else { Ok(()) });
    db.fails(NUMBERS, &["v2.metadata.json", "access denied", "s3:ListBucket"]).await;
    db.store.before_read(|_, _, _| Ok(()));
    db.store.remove(&table.key(2));
    assert_eq!(db.rows(NUMBERS).await, ["1", "NULL", "3"]);
    table.write(&db.store);
    assert_eq!(db.rows(NUMBERS).await, ["1", "2", "3"]);

    // A stale hint must not stand because the next version may not be looked at.
    db.store.put_file("t/metadata/version-hint.text", "2");
    db.store.before_read(|_, key, _| if key.contains("v3") { Err(denied(key)) } else { Ok(()) });
    db.open("s3://b/t");
    db.fails(NUMBERS, &["v3.", "access denied"]).await;
}

#[tokio::test]
async fn a_file_replaced_or_deleted_between_two_reads_is_never_mixed() {
    let mut table = Table { order: PYICEBERG, ..Table::large(1) };
    let db = Db::with(&table).await;
    (table.version(1)["properties"]["n"], table.version(1)["refs"]["main"]["snapshot-id"]) =
        (json!("7"), json!(7));
    let sql = "SELECT value, snapshot_id FROM t.properties, t.refs";
    let replace_before_tails = |times: usize| {
        let (left, text) = (AtomicUsize::new(times), table.text(1));
        db.store.before_read(move |store, key, options| {
            if matches!(options.range, Some(GetRange::Suffix(_)))
                && left.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1)).is_ok()
            {
                store.put_file(key, text.clone());
            }
            Ok(())
        });
    };

    replace_before_tails(1);
    assert_eq!(db.one(sql).await, "7|7");
    replace_before_tails(usize::MAX);
    db.fails(sql, &["v1.metadata.json", "replaced while it was being read"]).await;

    db.store.before_read(|store, key, options| {
        if matches!(options.range, Some(GetRange::Suffix(_))) {
            store.remove(key);
        }
        Ok(())
    });
    db.fails(sql, &["v1.metadata.json", "not found"]).await;
}

#[tokio::test]
async fn a_store_without_suffix_ranges_still_gives_only_ends() {
    let db = Db::with(&Table { order: SNAPSHOTS_FIRST, ..Table::large(4) }).await;
    db.store.before_read(|_, _, options| match options.range {
        Some(GetRange::Suffix(_)) => {
            Err(object_store::Error::NotSupported { source: "as on Azure".into() })
        }
        _ => Ok(()),
    });
    assert_eq!(db.rows(NUMBERS).await, numbers(1..=4));
    assert!(db.store.reads().bytes < 200_000);
}

#[tokio::test(start_paused = true)]
async fn a_silent_store_fails_at_the_time_limit() {
    let db = Db::with(&Table::new(2)).await;
    *db.store.delay.lock() = Duration::from_secs(9999);
    let began = tokio::time::Instant::now();
    assert_has(&db.error(NUMBERS).await, &["v2.metadata.json", "timed out", "iceberg.timeout_ms"]);
    assert_eq!(began.elapsed().as_secs(), 30);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_and_cancelled_queries_leak_no_task_and_no_memory() {
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(1 << 30));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).build_arc().unwrap();
    let db = Db::over(SessionContext::new_with_config_rt(SessionConfig::new(), runtime)).await;
    db.open(&Table { padding: 40, log_entries: 10, ..Table::new(40) }.write(&db.store));
    *db.store.delay.lock() = Duration::from_millis(2);
    for setting in ["concurrency = 16", "history = 'all'", "cache_bytes = 20000"] {
        db.set(setting).await;
    }
    let join = "SELECT new_value FROM t.property_changes JOIN t.ref_changes r USING (position) ORDER BY position";
    let query = |n: u64| {
        let db = db.clone();
        tokio::spawn(async move {
            let patience = if n.is_multiple_of(3) { Duration::from_millis(n) } else { HANG };
            match tokio::time::timeout(
                patience,
                db.rows(if n.is_multiple_of(2) { NUMBERS } else { join }),
            )
            .await
            {
                Ok(rows) => assert_eq!(rows, numbers(1..=40)),
                Err(_) => assert_ne!(patience, HANG),
            }
        })
    };
    futures::future::try_join_all((0..64).map(query)).await.unwrap();
    assert!(db.store.reads().most_in_flight <= 16);
    let settled = async {
        while tokio::runtime::Handle::current().metrics().num_alive_tasks() > 0
            || pool.reserved() > 0
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(HANG, settled).await.expect("tasks or memory outlive their queries");
}
