//! Many sessions in one process: derived from one another, sharing a runtime, or with no registration.

use std::sync::Arc;

use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::*;
use datafusion_iceberg_history::{
    Error, ErrorKind, IcebergHistory, IcebergRuntime, ListedTable, register,
};
use serde_json::json;

use crate::support::http::{Response, Server};
use crate::support::store::TestStore;
use crate::support::table::*;
use crate::support::{Db, assert_has, lines};

async fn rows(ctx: &SessionContext, sql: &str) -> Vec<String> {
    let frame = ctx.sql(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    sorted(frame).await
}

async fn sorted(frame: DataFrame) -> Vec<String> {
    let mut rows = lines(&frame.collect().await.unwrap());
    rows.sort();
    rows
}

fn derived(base: &SessionContext) -> SessionContext {
    SessionContext::new_with_state(base.state())
}

/// Warehouses `s3://b/w2` and `s3://b/w3`, whose tables `ns.t` are at snapshots 2 and 3.
async fn two_warehouses() -> Db {
    let db = Db::new().await;
    [2, 3].iter().for_each(|n| drop(Table::new(*n).at(&format!("w{n}/ns/t")).write(&db.store)));
    db
}

fn with_store(store: &Arc<TestStore>) -> SessionContext {
    let ctx = SessionContext::new();
    ctx.register_object_store(&"s3://b".parse().unwrap(), store.clone());
    ctx
}

const LAKE: &str = "SELECT snapshot_id FROM lake.ns.t$refs";

#[tokio::test]
async fn a_derived_context_resolves_names_in_its_own_default_schema() {
    let db = two_warehouses().await;
    db.rows("CREATE SCHEMA tenant").await;
    db.history.register_table("t", "s3://b/w2/ns/t").unwrap();
    db.history.register_table("only_public", "s3://b/w2/ns/t").unwrap();
    let tenant = derived(&db.ctx);
    rows(&tenant, "SET datafusion.catalog.default_schema = 'tenant'").await;
    for name in ["t", "only_tenant"] {
        rows(
            &tenant,
            &format!("CREATE EXTERNAL TABLE {name} STORED AS ICEBERG LOCATION 's3://b/w3/ns/t'"),
        )
        .await;
        for spelling in [format!("{name}.refs"), format!("{name}$refs")] {
            assert_eq!(rows(&tenant, &format!("SELECT snapshot_id FROM {spelling}")).await, ["3"]);
        }
    }
    let frame = tenant.table("t.refs").await.unwrap().select_columns(&["snapshot_id"]).unwrap();
    assert_eq!(sorted(frame).await, ["3"]);
    let other = async { tenant.sql("SELECT * FROM only_public.refs").await?.collect().await };
    assert_has(&other.await.unwrap_err().to_string(), &["only_public.refs", "not found"]);
    assert_eq!(db.one("SELECT snapshot_id FROM t.refs").await, "2");
}

#[tokio::test]
async fn a_derived_context_redirects_only_its_own_catalog_and_sends_no_token_there() {
    let catalog = async |snapshot: usize| {
        let metadata: serde_json::Value =
            serde_json::from_str(&Table::new(3).text(snapshot)).unwrap();
        Server::start(move |_| {
            Response::json(json!({"metadata-location": "s3://b/x", "metadata": metadata}))
        })
        .await
    };
    let (db, old, new) = (Db::new().await, catalog(2).await, catalog(3).await);
    db.history.attach_catalog(
        "lake",
        [("uri", &*old.url), ("token", "hunter2"), ("credential", "id:hunter2")],
    );
    let other = derived(&db.ctx);
    rows(&other, &format!("SET iceberg.catalog.lake.uri = '{}'", new.url)).await;
    assert_has(&db.take_warnings(), &["new uri", "credential, token"]);
    assert_eq!(
        (rows(&other, LAKE).await, db.rows(LAKE).await),
        (vec!["3".into()], vec!["2".into()])
    );
    assert_eq!(
        sorted(other.table("lake.ns.t$refs").await.unwrap()).await[0],
        "main|BRANCH|3|NULL|NULL|NULL|NULL"
    );
    assert!(!format!("{:?}", new.requests()).contains("hunter2"));
    assert!(format!("{:?}", old.requests()).contains("Bearer hunter2"));

    // The host's credential does not go to a token server that SQL chose. Another path is no redirect.
    let other = derived(&db.ctx);
    rows(&other, &format!("SET iceberg.catalog.lake.uri = '{}/'", old.url)).await;
    assert_eq!(db.take_warnings(), "");
    rows(&other, &format!("SET \"iceberg.catalog.lake.oauth2-server-uri\" = '{}'", new.url)).await;
    assert_has(&db.take_warnings(), &["its credential will not be sent"]);
}

#[tokio::test]
async fn a_derived_context_cannot_empty_the_cache() {
    let db = Db::with(&Table::new(5)).await;
    db.set("cache_bytes = '1MiB'").await;
    db.rows(NUMBERS).await;
    let other = derived(&db.ctx);
    for sql in ["SET iceberg.cache_bytes = 0", &format!("EXPLAIN {NUMBERS}"), NUMBERS] {
        rows(&other, sql).await;
    }
    db.store.reads();
    assert_eq!(db.rows(NUMBERS).await, numbers(1..=5));
    assert_eq!(db.store.reads().versions(), [5]);
}

#[tokio::test]
async fn a_derived_context_keeps_its_own_catalog_list_and_stores() {
    let db = two_warehouses().await;
    let state = SessionStateBuilder::new_from_existing(db.ctx.state())
        .with_config(db.ctx.copied_config().with_create_default_catalog_and_schema(true))
        .with_catalog_list(Arc::new(MemoryCatalogProviderList::new()))
        .with_runtime_env(Arc::new(RuntimeEnv::default()));
    let (own, store) =
        (SessionContext::new_with_state(state.build()), Arc::new(TestStore::default()));
    own.register_object_store(&"s3://b".parse().unwrap(), store.clone());
    Table::new(7).at("w2/ns/t").write(&store);
    let snapshot = "SELECT snapshot_id FROM t.refs";

    rows(&own, "CREATE EXTERNAL TABLE t STORED AS ICEBERG LOCATION 's3://b/w2/ns/t'").await;
    assert_eq!(rows(&own, snapshot).await, ["7"]);
    rows(&own, "DROP TABLE t").await;
    assert!(own.sql(snapshot).await.is_err());
    register(&own).unwrap().register_table("t", "s3://b/w2/ns/t").unwrap();
    assert_eq!(rows(&own, snapshot).await, ["7"]);
    db.fails(snapshot, &["not found"]).await;
    assert!(db.store.reads().gets.is_empty());
}

#[tokio::test]
async fn frames_of_two_sessions_each_keep_their_own_catalog() {
    let db = two_warehouses().await;
    db.set("catalog.lake.uri = 's3://b/w2'").await;
    let (apart, child) = (with_store(&db.store), derived(&db.ctx));
    register(&apart).unwrap();
    for other in [&apart, &child] {
        rows(other, "SET iceberg.catalog.lake.uri = 's3://b/w3'").await;
        for sql in [
            LAKE,
            "SELECT snapshot_id FROM lake.all_tables.refs",
            "SELECT snapshot_id FROM iceberg_refs('lake.ns.t')",
        ] {
            let (a, b) = (db.ctx.sql(sql).await.unwrap(), other.sql(sql).await.unwrap());
            assert_eq!(sorted(a.clone().union(b.clone()).unwrap()).await, ["2", "3"], "{sql}");
            assert_eq!(sorted(b.union(a).unwrap()).await, ["2", "3"], "{sql}");
        }
        register(other).unwrap();
        let (a, b) = (
            db.ctx.table("lake.ns.t$refs").await.unwrap(),
            other.table("lake.ns.t$refs").await.unwrap(),
        );
        assert_eq!(
            sorted(a.union(b).unwrap().select_columns(&["snapshot_id"]).unwrap()).await,
            ["2", "3"]
        );
    }
}

#[tokio::test]
async fn a_view_follows_its_catalog_until_that_is_detached() {
    let db = two_warehouses().await;
    db.set("catalog.lake.uri = 's3://b/w2'").await;
    rows(&db.ctx, &format!("CREATE VIEW v AS SELECT ({LAKE}) AS id")).await;
    db.rows(&format!("PREPARE p AS {LAKE}")).await;
    db.set("catalog.lake.uri = 's3://b/w3'").await;
    assert_eq!(
        (db.one("SELECT * FROM v").await, db.one("EXECUTE p").await),
        ("3".into(), "3".into())
    );
    assert!(db.history.detach_catalog("lake") && !db.history.detach_catalog("lake"));
    for sql in ["SELECT * FROM v", LAKE] {
        db.fails(sql, &["no catalog lake is attached"]).await;
    }
}

#[tokio::test]
async fn a_schema_can_be_created_in_a_hosts_catalog_that_is_also_attached() {
    let db = two_warehouses().await;
    rows(&db.ctx, "CREATE DATABASE lake").await;
    db.set("catalog.lake.uri = 's3://b/w2'").await;
    rows(&db.ctx, "CREATE SCHEMA lake.fresh").await;
    rows(&db.ctx, "CREATE TABLE lake.fresh.one AS SELECT 1").await;
    assert_eq!(
        rows(&db.ctx, "SELECT snapshot_id FROM lake.ns.t$refs, lake.fresh.one").await,
        ["2"]
    );
    assert_eq!(db.rows("DESCRIBE lake.ns.t.refs").await.len(), 7);
}

#[tokio::test]
async fn a_cte_or_a_hosts_table_wins_over_a_virtual_table() {
    let db = Db::with(&Table::new(2)).await;
    assert_eq!(db.one("WITH t$refs AS (SELECT 1) SELECT * FROM t$refs").await, "1");
    db.rows("CREATE SCHEMA t").await;
    db.rows("CREATE TABLE t.refs AS SELECT 42").await;
    assert_eq!(db.one("SELECT r.*, value FROM t.refs r, t.properties").await, "42|2");
}

#[tokio::test]
async fn a_plan_that_is_reset_sees_the_newest_version_and_only_one() {
    let recursive = "WITH RECURSIVE r(n, id) AS (SELECT 0 AS a, CAST(0 AS BIGINT) AS b UNION ALL \
                     SELECT n + 1, snapshot_id FROM r, t.refs WHERE n < 3) SELECT min(id), max(id) FROM r WHERE n > 0";
    for sql in [
        "SELECT snapshot_id, snapshot_id AS again FROM t.refs",
        "SELECT snapshot_id, (SELECT count(*) FROM t.versions) FROM t.refs",
        "SELECT min(snapshot_id), max(value) FROM c.all_tables.refs, c.all_tables.properties",
        recursive,
    ] {
        let db = Db::new().await;
        Table::new(1).write(&db.store);
        db.open("s3://b/t");
        db.set("catalog.c.uri = 's3://b'").await;
        // A writer commits whenever the newest version begins to be read.
        db.store.before_read(|store, key, options| {
            let newest = (1..).find(|n| store.file(&Table::new(0).key(n + 1)).is_none()).unwrap();
            if !options.head && key == Table::new(0).key(newest) {
                store.put_file(
                    &Table::new(0).key(newest + 1),
                    Table::new(newest + 1).text(newest + 1),
                );
            }
            Ok(())
        });
        let (first, context) = (
            db.ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap(),
            db.ctx.task_ctx(),
        );
        let run = async |plan: Arc<dyn ExecutionPlan>| {
            lines(&collect(plan, context.clone()).await.unwrap())
        };
        assert_eq!(run(first.clone()).await, ["1|1"], "{sql}");
        assert_eq!(run(reset_plan_states(first.clone()).unwrap()).await, ["2|2"], "{sql}");
        assert_eq!(run(reset_plan_states(first).unwrap()).await, ["3|3"], "{sql}");
    }
}

#[tokio::test]
async fn an_error_keeps_its_cause() {
    let (db, _) = crate::limits::limited(300_000).await;
    db.open(&Table::large(1).write(&db.store));
    let error = db.batches("SELECT * FROM t.snapshots").await.unwrap_err();
    assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{error:?}");

    db.open("s3://b/absent.json");
    let error = db.batches("SELECT * FROM t.refs").await.unwrap_err();
    let DataFusionError::External(ours) = error.find_root() else { panic!("{error:?}") };
    assert_eq!(ours.downcast_ref::<Error>().unwrap().kind(), ErrorKind::FileNotFound);
    assert!(matches!(
        ours.source().unwrap().downcast_ref(),
        Some(object_store::Error::NotFound { .. })
    ));
}

#[tokio::test(start_paused = true)]
async fn sessions_share_a_runtimes_cache_and_limits_and_nothing_else() {
    let (store, runtime) =
        (Arc::new(TestStore::default()), IcebergRuntime::new().with_concurrency(6));
    let file = Table::new(20).write(&store);
    *store.delay.lock() = std::time::Duration::from_secs(1);
    let builder =
        IcebergHistory::builder().with_runtime(runtime).with_table("t", &file, &[]).unwrap();
    let (a, b) = (with_store(&store), with_store(&store));
    builder.install(&a).unwrap().register_table("private", &file).unwrap();
    builder.install(&b).unwrap();
    for setting in ["cache_bytes = 0", "concurrency = 1000", "catalog.lake.uri = 's3://b'"] {
        rows(&a, &format!("SET iceberg.{setting}")).await;
    }
    futures::join!(rows(&a, NUMBERS), rows(&b, NUMBERS));
    assert_eq!(store.reads().most_in_flight, 6);
    assert!(b.sql("SELECT * FROM private.refs").await.is_err() && b.sql(LAKE).await.is_err());

    let c = with_store(&store);
    builder.install(&c).unwrap();
    assert_eq!(rows(&c, NUMBERS).await.len(), 20);
    assert_eq!(store.reads().versions(), [20]);
}

#[tokio::test]
async fn sessions_share_clients_and_cached_files_only_with_the_same_credentials() {
    let server = Server::start(|request| match request.path() {
        "/v1/config" => Response::json(json!({})),
        "/v1/namespaces/ns/tables/t" => {
            let metadata: serde_json::Value = serde_json::from_str(&Table::new(2).text(2)).unwrap();
            let keys = json!({"s3.endpoint": format!("http://{}", request.header("host")), "s3.access-key-id": "id", "s3.secret-access-key": "key"});
            Response::json(json!({"metadata-location": "s3://b/t/metadata/v2.metadata.json", "metadata": metadata, "config": keys}))
        }
        _ => Response::object(Some(Table::new(2).text(1).into()), request.header("range")),
    })
    .await;
    let runtime = IcebergRuntime::new();
    for (token, requests) in [("a", 3), ("a", 1), ("b", 3)] {
        let builder = IcebergHistory::builder().with_runtime(runtime.clone());
        let ctx = SessionContext::new();
        builder
            .with_catalog("lake", [("uri", &*server.url), ("token", token)])
            .install(&ctx)
            .unwrap();
        assert_eq!(
            rows(&ctx, "SELECT properties['n'] FROM lake.ns.t$table_properties_log").await,
            ["1", "2"]
        );
        assert_eq!(server.requests().len(), requests, "{token}");
    }
}

#[tokio::test]
async fn the_builder_installs_in_a_state_and_can_leave_its_catalog_list_alone() {
    let db = two_warehouses().await;
    let list: Arc<dyn CatalogProviderList> = Arc::new(MemoryCatalogProviderList::new());
    let builder = IcebergHistory::builder().with_catalog("lake", [("uri", "s3://b/w2")]);
    let builder = builder
        .with_table("t", "s3://b/w3/ns/t", &[])
        .unwrap()
        .with_setting("history", "all")
        .unwrap();
    assert!(builder.clone().with_setting("history", "most").is_err());
    for (builder, is_wrapped) in
        [(builder.clone(), true), (builder.with_catalog_list_unwrapped(), false)]
    {
        let state =
            SessionStateBuilder::new().with_default_features().with_catalog_list(list.clone());
        let ctx = SessionContext::new_with_state(
            builder.install_in(state.with_runtime_env(db.ctx.runtime_env())).build(),
        );
        let sql = "SELECT a.snapshot_id, b.snapshot_id, table_name FROM lake.ns.t$refs a, t.refs b, lake.all_tables.tables";
        assert_eq!(rows(&ctx, sql).await, ["2|3|t"]);
        assert_has(
            &rows(&ctx, "EXPLAIN SELECT * FROM t.versions").await.join(""),
            &["history=all"],
        );
        let four_parts =
            register(&ctx).unwrap().sql("SELECT snapshot_id FROM lake.ns.t.refs").await;
        assert_eq!(sorted(four_parts.unwrap()).await, ["2"]);
        assert_eq!(Arc::ptr_eq(ctx.state().catalog_list(), &list), !is_wrapped);
        assert_eq!(ctx.table("t.refs").await.is_ok(), is_wrapped);
    }
}

#[tokio::test]
async fn a_provider_needs_no_registration_and_keeps_its_own_settings() {
    let db = Db::new().await;
    let file = Table { log_entries: 2, ..Table::new(9) }.write(&db.store);
    let builder = IcebergHistory::builder().with_setting("history", "all").unwrap();
    for ctx in [with_store(&db.store), db.ctx.clone()] {
        ctx.register_table("log", builder.table_provider(&file, "versions").unwrap()).unwrap();
        assert_eq!(rows(&ctx, "SELECT count(*) FROM log a JOIN log b USING (file)").await, ["9"]);
    }
    assert_has(
        &builder.table_provider(&file, "ref").unwrap_err().to_string(),
        &["no table ref", "refs"],
    );
}

#[tokio::test]
async fn a_registered_table_takes_storage_properties() {
    let server = Server::start(|request| {
        Response::object(Some(Table::new(1).text(1).into()), request.header("range"))
    })
    .await;
    let db = Db::new().await;
    let properties = [
        ("s3.endpoint", &*server.url),
        ("s3.access-key-id", "mine"),
        ("s3.secret-access-key", "key"),
    ];
    db.history
        .register_table_with_properties("t", "s3://lake/v1.metadata.json", &properties)
        .unwrap();
    assert_eq!(db.rows(NUMBERS).await, ["1"]);
    assert_has(server.requests()[0].header("authorization"), &["Credential=mine/"]);

    let listed = ListedTable::new("t").with_metadata_location("file");
    assert_eq!((listed.name(), listed.metadata_location()), ("t", Some("file")));
}
