//! Past a limit, refusal is clear. `benches/run limits` measures time and memory at full size.

use std::sync::Arc;

use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryPool, PeakRecordingPool, UnboundedMemoryPool,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use serde_json::json;

use crate::support::Db;
use crate::support::table::*;

async fn over(pool: Arc<dyn MemoryPool>) -> Db {
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().unwrap();
    Db::over(SessionContext::new_with_config_rt(SessionConfig::new(), runtime)).await
}

pub async fn limited(bytes: usize) -> (Db, Arc<dyn MemoryPool>) {
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(bytes));
    (over(pool.clone()).await, pool)
}

#[tokio::test]
async fn bombs_and_deep_nesting_are_refused() {
    let cases = [
        ("", " ", "iceberg.max_file_bytes"),
        (r#""x":"#, "[", "nests deeper"),
        (r#""location":""#, "a", "larger than the limit"),
    ];
    for (opening, filler, words) in cases {
        let db = Db::new().await;
        db.set(if filler == " " { "max_file_bytes = '2MiB'" } else { "max_file_bytes = '1GiB'" })
            .await;
        let opening = gzip(format!(r#"{{"format-version":2,{opening}"#).as_bytes());
        db.store.put_file(
            "v1.metadata.json",
            [opening, gzip(filler.repeat(1 << 20).as_bytes()).repeat(2048)].concat(),
        );
        db.fails(
            "SELECT * FROM iceberg_refs('s3://b/v1.metadata.json')",
            &["v1.metadata.json", words],
        )
        .await;
    }
    let db = Db::with(&Table::large(1)).await;
    db.set("max_file_bytes = 500000").await;
    db.fails(NUMBERS, &["more than 500000 bytes", "iceberg.max_file_bytes"]).await;
}

#[tokio::test]
async fn a_schema_that_would_fill_the_memory_is_refused() {
    let many_objects = json!({"fields": [], "x": vec![json!({}); 600_000]});
    let children: Vec<_> =
        (2..500).map(|id| json!({"id": id, "name": "n", "type": "int"})).collect();
    let long_paths =
        json!({"fields": [{"id": 1, "name": "n".repeat(1 << 20), "type": {"fields": children}}]});
    for schema in [many_objects, long_paths] {
        let mut table = Table::new(1);
        table.version(1)["schemas"] = json!([schema]);
        let db = Db::with(&table).await;
        db.fails("SELECT * FROM t.metadata_changes", &["v1.metadata.json", "more than the limit"])
            .await;
        assert_eq!(db.rows(NUMBERS).await, ["1"]);
    }
}

/// The rows of `sql`, and the most bytes that it reserved in a pool without a limit.
async fn rows_and_peak(table: &Table, sql: &str) -> (Vec<String>, usize) {
    let pool = Arc::new(PeakRecordingPool::new(Arc::new(UnboundedMemoryPool::default())));
    let db = over(pool.clone()).await;
    db.open(&table.write(&db.store));
    (db.rows(sql).await, pool.peak_reserved())
}

#[tokio::test]
async fn versions_far_larger_than_the_current_one_are_not_held_all_at_once() {
    for gzip in [false, true] {
        // 100 MB in all, of which the current version gives no sign.
        let mut table = Table { gzip, ..Table::new(21) };
        (1..=20).for_each(|n| table.version(n)["properties"]["bulk"] = json!("x".repeat(5 << 20)));
        let sql = "SELECT position FROM t.property_changes WHERE key = 'bulk'";
        let (rows, peak) = rows_and_peak(&table, sql).await;
        assert_eq!(rows, ["-20", "0"]);
        assert!(peak < 90 << 20, "{peak}");
    }
}

#[tokio::test]
async fn buffers_count_against_the_memory_pool() {
    let (db, pool) = limited(300_000).await;
    db.open(&Table::large(3).write(&db.store));
    assert_eq!(db.rows(NUMBERS).await, numbers(1..=3));
    db.fails("SELECT * FROM t.snapshots", &["v3.metadata.json", "out of memory", "memory limit"])
        .await;
    assert_eq!(pool.reserved(), 0);
}

#[tokio::test]
async fn memory_does_not_grow_with_the_number_of_versions() {
    // 60 MB of snapshots pass through a pool of 12.
    let (db, _) = limited(12 << 20).await;
    db.open(&Table::large(60).write(&db.store));
    assert_eq!(
        db.rows("SELECT subject FROM t.metadata_changes WHERE change = 'expired'").await,
        numbers(1..=59)
    );
}
