//! Servers that ask for fewer requests.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::Db;
use crate::support::http::{Request, Response, Server};
use crate::support::table::Table;

const TABLES: usize = 300;

/// A catalog whose tables are all one.
fn catalog(request: &Request, table: &Value) -> Response {
    Response::json(match request.path() {
        "/v1/config" => json!({}),
        "/v1/namespaces" if request.target.contains("parent") => json!({"namespaces": []}),
        "/v1/namespaces" => json!({"namespaces": [["ns"]]}),
        "/v1/namespaces/ns/tables" => {
            json!({"identifiers": Vec::from_iter((0..TABLES).map(|n| json!({"name": format!("t{n}")})))})
        }
        _ => table.clone(),
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn an_audit_keeps_to_a_catalogs_fifty_requests_a_second() {
    let metadata: Value = serde_json::from_str(&Table::new(2).text(2)).unwrap();
    let table =
        json!({"metadata-location": "s3://b/t/metadata/v2.metadata.json", "metadata": metadata});
    // When each request was admitted, and the number refused.
    let limiter = Arc::new(Mutex::new((Vec::<Instant>::new(), 0)));
    let shared = limiter.clone();
    let server = Server::start(move |request| {
        let (admitted, refused) = &mut *shared.lock();
        if admitted.iter().rev().nth(49).is_some_and(|at| at.elapsed() < Duration::from_secs(1)) {
            *refused += 1;
            return Response::new(429, "");
        }
        admitted.push(Instant::now());
        catalog(request, &table)
    })
    .await;
    let db = Db::new().await;
    db.history.attach_catalog("c", [("uri", &server.url)]);
    assert_eq!(
        db.one("SELECT count(DISTINCT table_name), sum(snapshot_id) FROM c.all_tables.refs").await,
        "300|600"
    );
    let (admitted, refused) = &*limiter.lock();
    assert!(
        refused * 5 < admitted.len() + refused,
        "{refused} refused and {} admitted",
        admitted.len()
    );
}

/// A store that answers `SlowDown` for `seconds`, from its request number `from` on.
async fn slowed_down(
    from: usize,
    seconds: u64,
    versions: usize,
) -> (Db, Server, Server, Arc<Mutex<(usize, usize)>>) {
    let db = Db::new().await;
    Table::new(versions).write(&db.store);
    let (store, counts, began) = (db.store.clone(), Arc::new(Mutex::new((0, 0))), Mutex::new(None));
    let shared = counts.clone();
    let files = Server::start(move |request| {
        let (all, refused) = &mut *shared.lock();
        *all += 1;
        if *all >= from
            && began.lock().get_or_insert_with(Instant::now).elapsed().as_secs() < seconds
        {
            *refused += 1;
            return Response::new(503, "<Error><Code>SlowDown</Code></Error>");
        }
        Response::object(
            store.file(request.path().trim_start_matches("/lake/")),
            request.header("range"),
        )
    })
    .await;
    let table =
        json!({"metadata-location": format!("s3://lake/t/metadata/v{versions}.metadata.json")});
    let rest = Server::start(move |request| catalog(request, &table)).await;
    let keys = [("s3.region", "r"), ("s3.access-key-id", "id"), ("s3.secret-access-key", "key")];
    db.history.attach_catalog(
        "c",
        keys.into_iter().chain([("uri", &*rest.url), ("s3.endpoint", &files.url)]),
    );
    (db, files, rest, counts)
}

#[tokio::test(flavor = "multi_thread")]
async fn three_seconds_of_slow_down_cost_no_row_and_no_whole_file() {
    for (from, versions, table, rows) in
        [(1, 100, "c.ns.t0", "100|5050"), (200, 4, "c.all_tables", "1200|3000")]
    {
        let (db, files, _rest, counts) = slowed_down(from, 3, versions).await;
        let sql = format!(
            "SELECT count(*), sum(CAST(properties['n'] AS INT)) FROM {table}.table_properties_log"
        );
        assert_eq!(db.one(&sql).await, rows);
        let (all, refused) = *counts.lock();
        assert!(refused > 0 && refused * 5 < all, "{refused} of {all} refused");
        assert!(files.requests().iter().all(|request| !request.header("range").is_empty()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_never_recovers_is_an_error() {
    let (db, _files, _rest, counts) = slowed_down(1, 3600, 3).await;
    db.fails("SELECT * FROM c.ns.t0.refs", &["v3.metadata.json", "SlowDown", "went on refusing"])
        .await;
    assert!(counts.lock().0 < 40, "{:?}", counts.lock());
}
