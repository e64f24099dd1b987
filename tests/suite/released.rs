//! What release fee6720 offered: its Rust API, tables and columns, settings and flags.
//!
//! A program written against a release must keep working, so this file is never edited. It uses no
//! other test's helpers. Pin a later release in a file of its own.

use std::process::Command;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::arrow::array::AsArray;
use datafusion::common::TableReference;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion_iceberg_history::{
    Catalog, Error, ErrorKind, Event, IcebergHistory, ListedTable, TablePointer, is_secret_key,
    register,
};

const EVENTS: &str = "examples/warehouse/analytics/events";
const GZIP: &str = "sql-tests/tables/java/gzip/metadata/v4.metadata.json";

struct Own;

#[async_trait]
impl Catalog for Own {
    async fn list_namespaces(&self, parent: &[String]) -> Result<Vec<Vec<String>>, Error> {
        Ok(if parent.is_empty() { vec![vec!["ns".into()]] } else { vec![] })
    }

    async fn list_tables(&self, _: &[String]) -> Result<Vec<ListedTable>, Error> {
        Ok(vec![ListedTable::new("sent"), ListedTable::new("listed").with_metadata_location(GZIP)])
    }

    async fn load_table(&self, _: &[String], name: &str) -> Result<TablePointer, Error> {
        match name {
            "sent" => Ok(TablePointer::new(GZIP)
                .with_metadata(std::fs::read(GZIP).unwrap())
                .with_property("s3.region", "r")),
            _ => Err(Error::new(ErrorKind::NoSuchTable, "no such table")),
        }
    }
}

fn session() -> (SessionContext, IcebergHistory) {
    let ctx = SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
    let history: IcebergHistory = register(&ctx).unwrap();
    history.register_table("t", EVENTS).unwrap();
    (ctx, history)
}

async fn count(frame: Result<DataFrame>) -> usize {
    frame.unwrap().collect().await.unwrap().iter().map(|batch| batch.num_rows()).sum()
}

#[tokio::test]
async fn the_rust_api() {
    fn is_shareable<T: Clone + std::fmt::Debug + Send + Sync + 'static>() {}
    is_shareable::<(IcebergHistory, Error, ErrorKind, Event, ListedTable, TablePointer)>();
    let _: fn(&IcebergHistory) -> Result<()> = IcebergHistory::attach_pyiceberg_catalogs;
    assert!(is_secret_key("token") && !is_secret_key("uri"));
    assert_eq!(Own.list(&["ns".into()]).await.unwrap().1.len(), 2);

    let (ctx, history) = session();
    let heard = Arc::new(Mutex::new(Vec::new()));
    let listener = heard.clone();
    history.on_event(move |event: &Event| {
        listener.lock().unwrap().push(match event {
            Event::MissingVersion { table, file, reason, .. } => {
                let _: (&String, &String, &'static str) = (table, file, reason);
                "missing".to_owned()
            }
            Event::Skipped(error) => format!("{:?}", error.kind()),
            Event::Guessed { file, .. } => file.clone(),
            Event::Progress { done, total, .. } => format!("{}/{}", *done, *total),
            other => other.to_string(),
        })
    });
    history.register_table(TableReference::partial("public", "u"), GZIP).unwrap();
    history.attach_catalog("lake", [("uri", "examples/warehouse")]);
    history.attach_custom_catalog("own", Arc::new(Own));
    history.attach_catalog("own", vec![("s3.region".to_owned(), "r".to_owned())]);

    assert_eq!(count(ctx.sql("SELECT * FROM t.table_properties_log").await).await, 5);
    assert_eq!(count(ctx.table("u.versions").await).await, 4);
    assert_eq!(count(ctx.table("public.u$versions").await).await, 4);
    assert_eq!(count(ctx.table("own.all_tables.table_info").await).await, 2);
    assert_eq!(count(ctx.sql("SELECT * FROM iceberg_versions('own.ns.sent')").await).await, 4);
    let four_parts = "SELECT iceberg_property(properties, 'gc.enabled') FROM lake.analytics.trades.table_properties_log";
    assert_eq!(count(history.sql(four_parts).await).await, 15);
    let state = ctx.state();
    let dialect = &state.config_options().sql_parser.dialect;
    let mut statement = state.sql_to_statement(four_parts, dialect).unwrap();
    assert_eq!(count(history.execute(statement.clone()).await).await, 15);
    history.rewrite(&mut statement);
    let plan = state.statement_to_plan(statement).await.unwrap();
    assert_eq!(count(ctx.execute_logical_plan(plan).await).await, 15);
    let heard = heard.lock().unwrap().clone();
    assert!(heard.contains(&"missing".into()) && heard.contains(&"2/2".into()), "{heard:?}");

    let failure = history.sql("SELECT * FROM own.ns.absent.refs").await.unwrap().collect().await;
    let failure = failure.unwrap_err();
    let DataFusionError::External(ours) = failure.find_root() else { panic!("{failure}") };
    assert_eq!(ours.downcast_ref::<Error>().unwrap().kind(), ErrorKind::NoSuchTable);
    for kind in [
        ErrorKind::NotIceberg,
        ErrorKind::FileNotFound,
        ErrorKind::Denied,
        ErrorKind::Invalid,
        ErrorKind::Limit,
        ErrorKind::Configuration,
        ErrorKind::Unavailable,
        ErrorKind::Interrupted,
    ] {
        assert!(DataFusionError::from(Error::new(kind, "text")).to_string().contains("text"));
    }
    let _: [Error; 0] = ([] as [DataFusionError; 0]).map(Error::from);
    let _: [Error; 0] = ([] as [tokio::task::JoinError; 0]).map(Error::from);
}

#[tokio::test]
async fn the_tables_and_their_columns() {
    // After each name is the first letter of its type, and `!` if it is never NULL.
    let tables = [
        ("table_properties_log", "timestamp:t! file:s! latest_snapshot_id:l properties:m"),
        (
            "refs",
            "name:s! type:s! snapshot_id:l! max_reference_age_in_ms:l min_snapshots_to_keep:i max_snapshot_age_in_ms:l created_at:t",
        ),
        ("properties", "key:s! value:s"),
        (
            "metadata_log_entries",
            "timestamp:t! file:s! latest_snapshot_id:l latest_schema_id:i latest_sequence_number:l properties:m",
        ),
        (
            "snapshots",
            "committed_at:t! snapshot_id:l! parent_id:l operation:s manifest_list:s summary:m",
        ),
        ("history", "made_current_at:t! snapshot_id:l! parent_id:l is_current_ancestor:b!"),
        ("versions", "position:l! timestamp:t! file:s! valid_until:t missing:b!"),
        (
            "table_info",
            "metadata_location:s location:s table_uuid:s format_version:i current_snapshot_id:l last_updated_at:t! known_since:t! truncated:b! missing_versions:l!",
        ),
        (
            "property_changes",
            "position:l! timestamp:t! file:s! latest_snapshot_id:l key:s! change:s! old_value:s new_value:s previous_timestamp:t missing_versions:l!",
        ),
        (
            "ref_changes",
            "position:l! timestamp:t! file:s! name:s! type:s! change:s! old_snapshot_id:l snapshot_id:l previous_timestamp:t missing_versions:l!",
        ),
        (
            "metadata_changes",
            "position:l! timestamp:t! file:s! kind:s! subject:s change:s! old_value:s new_value:s previous_timestamp:t missing_versions:l!",
        ),
        (
            "ref_ages",
            "name:s! type:s! snapshot_id:l! snapshot_committed_at:t created_earliest:t created_latest:t! evidence:s! expires_at:t pinned_snapshots:l! oldest_pinned_at:t",
        ),
        (
            "hudi_timeline",
            "requested_time:s completion_time:s action:s hudi_state:s state:s iceberg_status:s! data_visible:b snapshot_id:l committed_at:t note:s",
        ),
        ("biglake_checks", "rule:s! applies_to:s! status:s! found:s remedy:s"),
        (
            "biglake_log",
            "position:l! timestamp:t! file:s! dml_enabled:b management_enabled:b failed_rules:a blocking_refs:a",
        ),
    ];
    let types = [
        ("Timestamp(µs, \"UTC\")", "t"),
        ("Utf8", "s"),
        ("Int64", "l"),
        ("Int32", "i"),
        ("Boolean", "b"),
        (
            "Map(\"entries\": non-null Struct(\"key\": non-null Utf8, \"value\": Utf8), unsorted)",
            "m",
        ),
        ("List(Utf8)", "a"),
    ];
    let (ctx, history) = session();
    history.attach_catalog("lake", [("uri", "examples/warehouse")]);
    let columns = async |relation: String| {
        let frame = ctx.sql(&format!("SELECT * FROM {relation}")).await.unwrap();
        let columns = frame.schema().fields().iter().map(|field| {
            let found = field.data_type().to_string();
            let (_, letter) = types.iter().find(|(name, _)| *name == found).expect(&found);
            format!("{}:{letter}{}", field.name(), if field.is_nullable() { "" } else { "!" })
        });
        columns.collect::<Vec<_>>().join(" ")
    };
    for (name, expected) in tables {
        for relation in
            [format!("t.{name}"), format!("t${name}"), format!("iceberg_{name}('{EVENTS}')")]
        {
            assert_eq!(columns(relation).await, expected);
        }
        let of_catalog = columns(format!("lake.all_tables.{name}")).await;
        assert_eq!(of_catalog, format!("namespace:s! table_name:s! {expected}"));
    }
    let listing = columns("lake.all_tables.tables".into()).await;
    assert_eq!(listing, "namespace:s! table_name:s! metadata_location:s error:s");
}

#[tokio::test]
async fn the_settings() {
    // Each one's default, another value, and how that is shown.
    let settings = [
        ("history", "retained", "'all'", "all"),
        ("verify", "false", "true", "true"),
        ("missing_files", "null", "'error'", "error"),
        ("broken_tables", "error", "'skip'", "skip"),
        ("guess_latest", "false", "true", "true"),
        ("concurrency", "128", "7", "7"),
        ("cache_bytes", "67108864", "'2 MB'", "2097152"),
        ("max_file_bytes", "1073741824", "'3GiB'", "3221225472"),
        ("timeout_ms", "30000", "500", "500"),
    ];
    let (ctx, history) = session();
    let show = async |name: &str| {
        let frame = ctx.sql(&format!("SHOW iceberg.{name}")).await.unwrap();
        frame.collect().await.unwrap()[0].column(1).as_string::<i32>().value(0).to_owned()
    };
    for (name, default, other, shown) in settings {
        assert_eq!(show(name).await, default);
        ctx.sql(&format!("SET iceberg.{name} = {other}")).await.unwrap();
        assert_eq!(show(name).await, shown);
        history.sql(&format!("RESET iceberg.{name}")).await.unwrap();
        assert_eq!(show(name).await, default);
    }
    ctx.sql("SET iceberg.catalog.lake.uri = 'examples/warehouse'").await.unwrap();
    assert_eq!(show("catalog.lake.uri").await, "examples/warehouse");
    let create = format!(
        "CREATE EXTERNAL TABLE e STORED AS ICEBERG LOCATION '{EVENTS}' OPTIONS ('s3.region' 'r')"
    );
    ctx.sql(&create).await.unwrap();
    assert_eq!(
        count(ctx.sql("SELECT * FROM e.versions, lake.analytics.events$table_info").await).await,
        5
    );
}

#[test]
fn the_flags() {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, "SELECT 'from a file' AS said;").unwrap();
    let run = |flags: &str, last: &[&str]| {
        let output = Command::new(env!("CARGO_BIN_EXE_iceberg-history"))
            .env_clear()
            .env("HOME", env!("CARGO_TARGET_TMPDIR"))
            .args(flags.replace("FILE", script.path().to_str().unwrap()).split(' '))
            .args(last)
            .output()
            .unwrap();
        assert!(output.status.success(), "{flags}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let query = ["SELECT count(*) AS n FROM t.versions, c.analytics.events.table_info"];
    let names = "--table t=analytics/trades --catalog c=.";
    let short = format!(
        "{names} -p examples/warehouse -q -b 2 -m 1g -d 1g --format csv -r FILE -f FILE -c"
    );
    let long = format!(
        "{names} --data-path examples/warehouse --quiet --batch-size 2 --memory-limit 1g --disk-limit 1g \
         --mem-pool-type fair --top-memory-consumers 1 --object-store-profiling summary --maxrows inf \
         --raw-cells --color --format csv --rc FILE --file FILE --command"
    );
    for flags in [short, long] {
        assert_eq!(run(&flags, &query), "said\nfrom a file\nsaid\nfrom a file\nn\n15\n");
    }
    for format in ["automatic", "table", "tsv", "json", "nd-json"] {
        assert!(run(&format!("--format {format} -f FILE"), &[]).contains("from a file"));
    }
    let kinds =
        "property,ref,snapshot,column,partition_spec,sort_order,format_version,location,gap";
    let log = format!(
        "log {EVENTS} -q --since 2026-03-01 --until 2026-03-09 --all --guess-latest --kind {kinds}"
    );
    assert!(run(&log, &[]).contains("web -> platform"));
    assert!(run("--version", &[]).starts_with("iceberg-history "));
}
