//! Past a limit, refusal is clear. `benches/run limits` measures time and memory at full size.

use std::sync::Arc;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::support::Db;
use crate::support::table::*;

async fn limited(bytes: usize) -> (Db, Arc<dyn MemoryPool>) {
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(bytes));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).build_arc().unwrap();
    (Db::over(SessionContext::new_with_config_rt(SessionConfig::new(), runtime)).await, pool)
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
async fn buffers_count_against_the_memory_pool() {
    let (db, pool) = limited(300_000).await;
    db.open(&Table::large(3).write(&db.store));
    assert_eq!(db.rows(NUMBERS).await, numbers(1..=3));
    db.fails("SELECT * FROM t.snapshots", &["v3.metadata.json", "Resources exhausted"]).await;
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
