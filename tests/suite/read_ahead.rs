//! One budget bounds what is read ahead, across scans and across a catalog's tables, and never stalls one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use datafusion::execution::memory_pool::{PeakRecordingPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_iceberg_history::{IcebergHistory, IcebergRuntime};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::support::Db;
use crate::support::http::{Response, Server};
use crate::support::table::*;

const MIB: usize = 1 << 20;

async fn with_budget(bytes: usize) -> (Db, Arc<PeakRecordingPool>) {
    let pool = Arc::new(PeakRecordingPool::new(Arc::new(UnboundedMemoryPool::default())));
    let host = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).build_arc().unwrap();
    let config = SessionConfig::new().with_target_partitions(2);
    let mut db = Db::over(SessionContext::new_with_config_rt(config, host)).await;
    let runtime = IcebergRuntime::new().with_read_ahead_bytes(bytes).with_cache_bytes(0);
    db.history = IcebergHistory::builder().with_runtime(runtime).install(&db.ctx).unwrap();
    (db, pool)
}

/// Each version takes half a megabyte in memory.
fn bulky(versions: usize) -> Table {
    let mut table = Table::new(versions);
    table
        .versions
        .iter_mut()
        .for_each(|version| version["properties"]["bulk"] = json!("x".repeat(MIB / 2)));
    table
}

#[tokio::test]
async fn the_bound_holds_across_scans() {
    let (db, pool) = with_budget(4 * MIB).await;
    let scans: Vec<String> = (0..4)
        .map(|n| bulky(30).at(&format!("t{n}")).write(&db.store))
        .map(|file| {
            format!("SELECT position FROM iceberg_property_changes('{file}') WHERE key = 'n'")
        })
        .collect();
    assert_eq!(db.rows(&scans.join(" UNION ALL ")).await.len(), 120);
    // Of 60 MB, each scan may hold its current, its previous and its next version besides the budget.
    assert!(pool.peak_reserved() < (4 + 4 * 3) * MIB, "{}", pool.peak_reserved());
}

#[tokio::test]
async fn the_bound_holds_across_a_catalogs_tables() {
    let (db, pool) = with_budget(4 * MIB).await;
    (0..40).for_each(|n| drop(bulky(3).at(&format!("w/ns/t{n}")).write(&db.store)));
    db.set("catalog.c.uri = 's3://b/w'").await;
    for setting in ["'error'", "'skip'"] {
        db.set(&format!("broken_tables = {setting}")).await;
        assert_eq!(
            db.one("SELECT count(*) FROM c.all_tables.property_changes WHERE key = 'n'").await,
            "120"
        );
    }
    assert!(pool.peak_reserved() < (4 + 2 * 3) * MIB, "{}", pool.peak_reserved());
}

#[tokio::test]
async fn a_scan_goes_on_while_an_unpolled_one_holds_the_whole_budget() {
    for budget in [0, 2 * MIB] {
        let (db, _) = with_budget(budget).await;
        (0..6).for_each(|n| drop(bulky(4).at(&format!("w/ns/t{n}")).write(&db.store)));
        db.set("catalog.c.uri = 's3://b/w'").await;
        let sql = "SELECT properties FROM c.all_tables.table_properties_log";
        let mut unpolled = db.history.sql(sql).await.unwrap().execute_stream().await.unwrap();
        unpolled.next().await.unwrap().unwrap();
        db.set("history = 'all'").await;
        let join = "SELECT count(*) FROM c.all_tables.property_changes JOIN c.all_tables.ref_changes USING (file) WHERE key = 'n'";
        let joined = tokio::time::timeout(std::time::Duration::from_secs(120), db.one(join));
        assert_eq!(joined.await.expect("the query hangs"), "24");
    }
}

#[tokio::test]
async fn a_join_of_two_catalog_scans_holds_few_tables_and_sees_each_at_one_version() {
    let (db, pool) = with_budget(4 * MIB).await;
    let table = Table { padding: 500, ..Table::new(2) };
    table.write(&db.store);
    let (texts, loads) = ([table.text(1), table.text(2)], Arc::new(AtomicUsize::new(0)));
    let (seen, counted) =
        (parking_lot::Mutex::new(std::collections::HashSet::new()), loads.clone());
    let server = Server::start(move |request| match request.path().trim_start_matches("/v1/namespaces") {
        "" => Response::json(json!({"namespaces": [["ns"]]})),
        "/ns/tables" => Response::json(json!({"identifiers": (0..60).map(|n| json!({"name": n.to_string()})).collect::<Value>()})),
        "/v1/config" => Response::json(json!({})),
        // Every other table moves on after its first load.
        path => {
            counted.fetch_add(1, SeqCst);
            let is_busy = path.ends_with(['0', '2', '4', '6', '8']);
            let version = if is_busy && !seen.lock().insert(path.to_owned()) { 2 } else { 1 };
            let file = format!("s3://b/t/metadata/v{version}.metadata.json");
            Response::new(200, format!(r#"{{"metadata-location":"{file}","metadata":{}}}"#, texts[version - 1]))
        }
    })
    .await;
    db.history.attach_catalog("c", [("uri", &server.url)]);
    let sql = "SELECT count(*) FROM c.all_tables.refs r JOIN c.all_tables.properties p \
               ON r.table_name = p.table_name AND CAST(r.snapshot_id AS VARCHAR) = p.value";
    assert_eq!(db.one(sql).await, "60");
    assert!(loads.load(SeqCst) > 60, "no table was loaded twice, so none could move on");
    // The replies add up to 30 MB.
    assert!(pool.peak_reserved() < 10 * MIB, "{}", pool.peak_reserved());
}
