//! A mock of Glue, for what moto lacks: pages and throttling.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::http::{Response, Server};
use crate::support::table::Table;
use crate::support::{Db, assert_has};

#[tokio::test]
async fn listings_follow_pages_and_wait_out_throttling() {
    let db = Db::new().await;
    let file = Table::new(2).write(&db.store);
    let throttled = AtomicBool::new(false);
    let server = Server::start(move |request| {
        let iceberg = |name: &str| json!({"Name": name, "Parameters": {"table_type": "iceberg", "metadata_location": file}});
        let arguments: Value = serde_json::from_str(&request.body).unwrap();
        Response::json(match (request.header("x-amz-target"), arguments["NextToken"].as_str()) {
            _ if !throttled.swap(true, SeqCst) => return Response::new(400, r#"{"__type": "ThrottlingException"}"#),
            ("AWSGlue.GetDatabases", None) => json!({"DatabaseList": [{"Name": "a"}], "NextToken": "more"}),
            ("AWSGlue.GetDatabases", _) => json!({"DatabaseList": [{"Name": "b"}]}),
            (_, None) => json!({"TableList": [iceberg("t1"), {"Name": "hive"}], "NextToken": "more"}),
            _ => json!({"TableList": [iceberg("t2")]}),
        })
    }).await;
    let properties = [
        ("uri", "glue://eu-west-1"),
        ("glue.endpoint", &server.url),
        ("glue.id", "012345"),
        ("client.access-key-id", "id"),
        ("client.secret-access-key", "s"),
    ];
    db.history.attach_catalog("c", properties);
    assert_eq!(
        db.rows("SELECT namespace, table_name, snapshot_id FROM c.all_tables.refs ORDER BY 1, 2")
            .await,
        ["a|t1|2", "a|t2|2", "b|t1|2", "b|t2|2"]
    );
    let requests = server.requests();
    // One refusal, two pages of databases, two of tables in each; and no table is asked for alone.
    assert_eq!(requests.len(), 7);
    assert_has(
        &format!("{:?}", requests[6]),
        &["Credential=id/", "/eu-west-1/glue/aws4_request", "012345"],
    );
}
