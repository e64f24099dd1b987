//! Embeds the extension in a `SessionContext`: `cargo run --example embed`.

use datafusion::error::Result;
use datafusion::prelude::{SessionContext, col, lit};

const WAREHOUSE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/warehouse");

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let ctx = SessionContext::new();
    let history = datafusion_iceberg_history::register(&ctx)?;
    history.on_event(|event| eprintln!("{event}"));

    // One table by its location, through the DataFrame API.
    history.register_table("trades", &format!("{WAREHOUSE}/analytics/trades"))?;
    let changes = ctx.table("trades.property_changes").await?;
    let changes = changes.filter(col("key").eq(lit("gc.enabled")))?;
    changes.select_columns(&["timestamp", "old_value", "new_value"])?.show().await?;

    // A catalog. A name of four parts needs `history.sql`; `ctx.sql` takes `events$ref_ages`.
    history.attach_catalog("lake", [("uri", WAREHOUSE)]);
    let ages = "SELECT name, created_latest, evidence FROM lake.analytics.events.ref_ages";
    history.sql(ages).await?.show().await
}
