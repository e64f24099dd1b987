//! Credentials that a REST catalog vends, and that run out during a scan. And keys that have no effect.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::http::{Response, Server};
use crate::support::lake::Lake;
use crate::support::{Db, assert_has};

/// The credentials of each kind of store, with `secret` in them.
fn credentials(scheme: &str, secret: &str) -> Value {
    match scheme {
        "s3" => {
            json!({"s3.access-key-id": secret, "s3.secret-access-key": "key", "s3.session-token": "session"})
        }
        "gs" => json!({"gcs.oauth2.token": secret}),
        _ => json!({"adls.sas-token.account.dfs.core.windows.net": format!("sv=1&sig={secret}")}),
    }
}

#[tokio::test]
async fn a_scan_outlasts_its_credentials() {
    for (root, has_endpoint, renews) in [
        ("s3://lake", true, true),
        ("s3://lake", false, true),
        ("gs://lake", true, true),
        ("abfss://lake@account.dfs.core.windows.net", false, true),
        ("s3://lake", true, false),
    ] {
        let db = Db::new().await;
        let mut lake = Lake::new(&db);
        (0..20).for_each(|_| _ = lake.append([0, 1]));
        let (store, served, issued) =
            (db.store.clone(), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        let files = Server::start(move |request| {
            if served.fetch_add(1, SeqCst) >= 8 && format!("{request:?}").contains("grant-0") {
                return Response::new(
                    if root == "s3://lake" { 400 } else { 403 },
                    "<Error><Code>ExpiredToken</Code></Error>",
                );
            }
            let key = request
                .path()
                .trim_start_matches("/lake/")
                .replace("%2F", "/")
                .replace("%2E", ".")
                .replace("%2D", "-");
            Response::object(store.file(&key), request.header("range"))
        })
        .await;
        let (endpoint, grants) = (files.url.clone(), issued.clone());
        let rest = Server::start(move |request| {
            if request.path() == "/v1/config" || (request.path().ends_with("/credentials") && !has_endpoint) {
                return Response::new(if request.path() == "/v1/config" { 200 } else { 404 }, "{}");
            }
            let number = grants.fetch_add(1, SeqCst) * usize::from(renews);
            let granted = credentials(root.split(':').next().unwrap(), &format!("grant-{number}"));
            let mut reply = json!({"metadata-location": format!("{root}/{}/metadata/v1.metadata.json", lake.folder), "metadata": lake.metadata});
            reply["config"] = json!({"s3.endpoint": endpoint, "s3.region": "r", "gcs.service.host": endpoint, "adls.endpoint": endpoint});
            match has_endpoint {
                true => reply["storage-credentials"] = json!([{"prefix": root, "config": granted}]),
                false => reply["config"].as_object_mut().unwrap().extend(granted.as_object().unwrap().clone()),
            }
            Response::json(reply)
        })
        .await;
        db.history.attach_catalog("c", [("uri", &rest.url)]);
        let sql = "SELECT count(DISTINCT file_path) FROM c.ns.t.files";
        if renews {
            assert_eq!((db.one(sql).await.as_str(), issued.load(SeqCst)), ("40", 2), "{root}");
        } else {
            db.fails(sql, &["access denied", "ExpiredToken"]).await;
        }
    }
}

#[tokio::test]
async fn credentials_that_say_when_they_end_are_renewed_before_any_refusal() {
    let db = Db::new().await;
    let mut lake = Lake::new(&db);
    lake.append([0]);
    let (store, issued) = (db.store.clone(), AtomicUsize::new(0));
    let server = Server::start(move |request| {
        if let Some(key) = request.path().strip_prefix("/lake/") {
            // The list takes longer than the first credentials last.
            std::thread::sleep(std::time::Duration::from_millis(if key.contains("snap-") { 2000 } else { 0 }));
            return Response::object(store.file(key), request.header("range"));
        }
        let number = issued.fetch_add(1, SeqCst);
        let mut config = credentials("s3", &format!("grant-{number}"));
        config["s3.session-token-expires-at-ms"] = json!(chrono::Utc::now().timestamp_millis() + if number == 1 { 2000 } else { 3_600_000 });
        let location = format!("s3://lake/{}/metadata/v1.metadata.json", lake.folder);
        Response::json(json!({"metadata-location": location, "metadata": lake.metadata, "storage-credentials": [{"prefix": "s3", "config": config}]}))
    })
    .await;
    db.history.attach_catalog(
        "c",
        [("uri", &*server.url), ("s3.endpoint", &server.url), ("s3.region", "r")],
    );
    assert_eq!(db.one("SELECT count(file_path) FROM c.ns.t.files").await, "1");
    assert_has(server.requests().last().unwrap().header("authorization"), &["grant-2"]);
}

#[tokio::test]
async fn a_key_that_pyiceberg_honours_and_we_do_not_gets_a_warning() {
    let db = Db::new().await;
    let harmless = [
        ("uri", "examples/warehouse"),
        ("py-io-impl", "pyiceberg.io.fsspec.FsspecFileIO"),
        ("s3.sse-kms-key-id", "k"),
    ];
    db.history.attach_catalog("c", harmless);
    db.rows("SELECT * FROM c.analytics.trades.refs").await;
    assert_eq!(db.take_warnings(), "");
    db.history.attach_catalog(
        "c",
        [("hdfs.user", "etl"), ("py-io-impl", "corp.VaultIO"), ("s3.signer", "S3V4RestSigner")],
    );
    db.rows("SELECT * FROM c.analytics.trades.refs").await;
    assert_has(
        &db.take_warnings(),
        &[
            "catalog c: the property hdfs.user is ignored",
            "HADOOP_USER_NAME",
            "py-io-impl",
            "s3.signer",
        ],
    );
    db.rows("CREATE EXTERNAL TABLE t STORED AS ICEBERG LOCATION 'examples/warehouse/analytics/trades' OPTIONS ('hdfs.user' 'etl')").await;
    assert_has(&db.take_warnings(), &["hdfs.user is ignored"]);
}

#[tokio::test]
async fn a_token_does_not_follow_a_signer_that_sql_names() {
    let db = Db::new().await;
    db.history.attach_catalog("c", [("uri", "http://127.0.0.1:1"), ("token", "of-the-host")]);
    db.set("catalog.c.s3.signer.uri = 'http://127.0.0.1:2'").await;
    assert_has(&db.take_warnings(), &["token"]);
}
