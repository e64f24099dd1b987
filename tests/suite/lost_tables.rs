//! Only a catalog's own "no such table" or "no such namespace" takes a table out of `all_tables`.
//! The catalogs here are mocks, since real servers do not fail on demand.

use serde_json::{Value, json};

use crate::support::Db;
use crate::support::http::{Response, Server};
use crate::support::table::Table;

const TABLES: &str = "SELECT namespace, table_name FROM c.all_tables.refs ORDER BY 1, 2";
const LOAD: &str = "/a/tables/Warehouse?snapshots=all";
const TABLES_PAGE_2: &str = "/a/tables?pageToken=2";
const CHILDREN_PAGE_1: &str = "?parent=a&pageToken=";
const CHILDREN_PAGE_2: &str = "?parent=a&pageToken=2";

fn error(kind: &str) -> String {
    json!({"error": {"type": kind, "message": "a.Warehouse: NoSuchTableException", "code": 404}})
        .to_string()
}

/// A catalog of `a.first`, `a.Warehouse` and `a.b.nested`, in which one request gets another answer.
async fn rest(request: &'static str, status: u16, body: String) -> (Db, Server) {
    let db = Db::new().await;
    let file = Table::new(1).write(&db.store);
    let server = Server::start(move |asked| {
        Response::json(match asked.target.trim_start_matches("/v1/namespaces") {
            target if target == request => return Response::new(status, body.clone()),
            "?pageToken=" => json!({"namespaces": [["a"]]}),
            CHILDREN_PAGE_1 => json!({"namespaces": [], "next-page-token": "2"}),
            CHILDREN_PAGE_2 => json!({"namespaces": [["a", "b"]]}),
            "/a/tables?pageToken=" => {
                json!({"identifiers": [{"name": "first"}], "next-page-token": "2"})
            }
            TABLES_PAGE_2 => json!({"identifiers": [{"name": "Warehouse"}]}),
            "/a%1Fb/tables?pageToken=" => json!({"identifiers": [{"name": "nested"}]}),
            target if target.contains("/tables/") => json!({"metadata-location": file}),
            _ => json!({}),
        })
    })
    .await;
    db.history.attach_catalog("c", [("uri", &server.url)]);
    (db, server)
}

#[tokio::test]
async fn a_rest_catalogs_other_failures_fail_the_query_or_are_skipped_with_a_warning() {
    let page = || "<html>Not Found</html>".to_owned();
    let faults = [
        (LOAD, 404, error("NotFoundException")),
        (LOAD, 404, error("NoSuchWarehouseException")),
        (LOAD, 404, page()),
        (LOAD, 200, error("NoSuchTableException")),
        (TABLES_PAGE_2, 404, page()),
        (TABLES_PAGE_2, 200, error("InternalServerError")),
        (TABLES_PAGE_2, 200, json!({"message": "Endpoint request timed out"}).to_string()),
        (TABLES_PAGE_2, 200, json!({"identifiers": [], "next-page-token": 3}).to_string()),
        (CHILDREN_PAGE_1, 404, page()),
        (CHILDREN_PAGE_1, 400, page()),
        (CHILDREN_PAGE_2, 400, error("BadRequestException")),
        (CHILDREN_PAGE_2, 200, error("InternalServerError")),
    ];
    for (request, status, body) in faults {
        let (db, _server) = rest(request, status, body.clone()).await;
        db.fails(TABLES, &["c.a", "broken_tables"]).await;
        db.set("broken_tables = 'skip'").await;
        assert!(db.rows(TABLES).await.len() < 3);
        assert_eq!(db.warnings.lock().len(), 1, "{request} {status} {body}");
    }
}

#[tokio::test]
async fn a_rest_catalogs_own_word_drops_a_table_in_silence() {
    let cases = [
        ("none", 200, String::new(), "a|Warehouse a|first a.b|nested"),
        (LOAD, 404, error("NoSuchTableException"), "a|first a.b|nested"),
        (LOAD, 404, error("no_such_namespace"), "a|first a.b|nested"),
        ("/a%1Fb/tables?pageToken=", 404, error("NoSuchNamespaceException"), "a|Warehouse a|first"),
        (CHILDREN_PAGE_1, 400, error("BadRequestException"), "a|Warehouse a|first"),
    ];
    for (request, status, body, expected) in cases {
        let (db, _server) = rest(request, status, body).await;
        assert_eq!(db.rows(TABLES).await.join(" "), expected);
        assert_eq!(*db.warnings.lock(), [""; 0]);
    }
}

#[tokio::test]
async fn only_glues_own_word_drops_a_database() {
    let quoted =
        json!({"__type": "AccessDeniedException", "Message": "no EntityNotFoundException"});
    let cases: [(u16, Value, bool); 4] = [
        (400, json!({"__type": "EntityNotFoundException"}), true),
        (400, quoted, false),
        (200, json!({"__type": "InternalServiceException"}), false),
        (200, json!({"Output": {"__type": "UnknownOperationException"}}), false),
    ];
    for (status, body, is_dropped) in cases {
        let server = Server::start(move |request| match request.header("x-amz-target") {
            "AWSGlue.GetDatabases" => Response::json(json!({"DatabaseList": [{"Name": "a"}]})),
            _ => Response::new(status, body.to_string()),
        })
        .await;
        let db = Db::new().await;
        let properties = [
            ("uri", "glue://r"),
            ("glue.endpoint", &server.url),
            ("client.access-key-id", "id"),
            ("client.secret-access-key", "s"),
        ];
        db.history.attach_catalog("c", properties);
        assert_eq!(db.batches(TABLES).await.is_ok(), is_dropped, "{status}");
    }
}
