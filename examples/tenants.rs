//! A service that makes a context for each request of two tenants: `cargo run --example tenants`.
//!
//! The tenants share one cache, one set of clients and one memory limit. Each has its own catalog
//! `lake`, and can read nothing outside its own folder.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::error::Result;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
use datafusion_iceberg_history::{
    AccessPolicy, IcebergHistory, IcebergHistoryBuilder, IcebergRuntime,
};

const WAREHOUSE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/warehouse");

struct Service {
    /// DataFusion's object stores and memory pool.
    host: Arc<RuntimeEnv>,
    tenants: HashMap<&'static str, IcebergHistoryBuilder>,
}

impl Service {
    fn new() -> Result<Self> {
        let runtime = IcebergRuntime::new().with_cache_bytes(256 << 20);
        let mut tenants = HashMap::new();
        for tenant in ["analytics", "hudi"] {
            let folder = format!("{WAREHOUSE}/{tenant}");
            let builder = IcebergHistory::builder()
                .with_runtime(runtime.clone())
                .with_policy(AccessPolicy::only([&folder])?)
                .with_catalog("lake", [("uri", &folder)])
                .with_listener(move |event| log::info!("{tenant}: {event}"));
            tenants.insert(tenant, builder);
        }
        let host = RuntimeEnvBuilder::new().with_memory_limit(1 << 30, 1.0).build_arc()?;
        Ok(Self { host, tenants })
    }

    async fn answer(&self, tenant: &str, sql: &str) -> Result<String> {
        let ctx = SessionContext::new_with_config_rt(SessionConfig::new(), Arc::clone(&self.host));
        let history = self.tenants[tenant].install(&ctx)?;
        // The policy covers Iceberg's files. This forbids DataFusion's own ways to reach a file.
        let queries_only = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        let batches = history.sql_with_options(sql, queries_only).await?.collect().await?;
        Ok(pretty_format_batches(&batches)?.to_string())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let service = Service::new()?;
    let refs = "SELECT table_name, name FROM lake.all_tables.refs ORDER BY 1, 2";
    for tenant in ["analytics", "hudi"] {
        println!("{tenant}:\n{}", service.answer(tenant, refs).await?);
    }
    let trespass = format!("SELECT * FROM iceberg_refs('{WAREHOUSE}/analytics/trades')");
    match service.answer("hudi", &trespass).await {
        Ok(rows) => println!("{rows}"),
        Err(error) => println!("hudi was refused: {error}"),
    }
    Ok(())
}
