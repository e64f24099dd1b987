//! A mock metastore, for what Hive 2.3 cannot show: Hive 4's calls and catalogs, and Kerberos.
//! It writes Thrift's bytes itself, so that it shares no code with the client.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::support::http::closed_port;
use crate::support::table::Table;
use crate::support::{Db, assert_has};

fn text(value: &str) -> Vec<u8> {
    [&(value.len() as u32).to_be_bytes(), value.as_bytes()].concat()
}

/// Fields of a type, an id and a value.
fn structure(fields: &[(u8, u8, Vec<u8>)]) -> Vec<u8> {
    fields
        .iter()
        .flat_map(|(kind, id, value)| [&[*kind, 0, *id], &value[..]].concat())
        .chain([0])
        .collect()
}

fn list(kind: u8, items: &[Vec<u8>]) -> Vec<u8> {
    [vec![kind, 0, 0, 0, items.len() as u8], items.concat()].concat()
}

fn table() -> Vec<u8> {
    let parameters =
        ["table_type", "IceBerg", "metadata_location", "s3://b/t/metadata/v2.metadata.json"]
            .map(text)
            .concat();
    let unknown = structure(&[
        (2, 1, vec![1]),
        (3, 2, vec![7]),
        (4, 3, vec![0; 8]),
        (6, 4, vec![0; 2]),
        (10, 5, vec![0; 8]),
        (14, 6, list(8, &[vec![0; 4]])),
    ]);
    structure(&[
        (11, 1, text("t")),
        (12, 99, unknown),
        (13, 9, [vec![11, 11, 0, 0, 0, 2], parameters].concat()),
    ])
}

/// Hive 4.0.1, which has neither `get_table` nor `get_table_objects_by_name`. Its database has an
/// insert-only table, so it fails a batch unless field 3 says that the client knows those.
fn hive_4(request: &[u8]) -> Vec<u8> {
    let name_end = 8 + request[7] as usize;
    let (kind, result) = match &request[8..name_end] {
        b"get_table_req" => (2, structure(&[(12, 0, structure(&[(12, 1, table())]))])),
        b"get_table_objects_by_name_req"
            if !request
                .windows(15)
                .any(|it| it == b"\x0c\0\x03\x0f\0\x01\x08\0\0\0\x01\0\0\0\x02") =>
        {
            (
                2,
                structure(&[(
                    12,
                    1,
                    structure(&[(
                        11,
                        1,
                        text("Your client does not appear to support insert-only tables"),
                    )]),
                )]),
            )
        }
        b"get_table_objects_by_name_req" => {
            (2, structure(&[(12, 0, structure(&[(15, 1, list(12, &[table()]))]))]))
        }
        b"get_databases" => (2, structure(&[(15, 0, list(11, &[text("ns")]))])),
        b"get_all_tables" => (2, structure(&[(15, 0, list(11, &[text("t")]))])),
        _ => (3, structure(&[(11, 1, text("Invalid method name")), (8, 2, vec![0, 0, 0, 1])])),
    };
    [&[0x80, 1, 0, kind], &request[4..name_end + 4], &result[..]].concat()
}

/// Returns its URI and all that it was sent. It closes each connection after three calls.
async fn serve(answer: fn(&[u8]) -> Vec<u8>) -> (String, Arc<Mutex<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (uri, heard) = (
        format!("thrift://{}", listener.local_addr().unwrap()),
        Arc::new(Mutex::new(String::new())),
    );
    let log = heard.clone();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = [0; 4096];
            for _ in 0..3 {
                let Ok(length @ 1..) = socket.read(&mut request).await else { break };
                log.lock().push_str(&String::from_utf8_lossy(&request[..length]));
                socket.write_all(&answer(&request[..length])).await.unwrap();
            }
        }
    });
    (uri, heard)
}

#[tokio::test]
async fn hive_4_works_behind_a_dead_first_uri_and_over_dropped_connections() {
    let db = Db::new().await;
    Table::new(3).write(&db.store);
    let (uri, heard) = serve(hive_4).await;
    db.history.attach_catalog(
        "c",
        [
            ("uri", format!("thrift://{}, {uri}", closed_port()).as_str()),
            ("hive.catalog-name", "spark"),
        ],
    );
    assert_eq!(db.one("SELECT snapshot_id FROM c.ns.t.refs").await, "2");
    assert_eq!(
        db.one("SELECT namespace, table_name, snapshot_id FROM c.all_tables.refs").await,
        "ns|t|2"
    );
    assert_has(&heard.lock(), &["@spark#ns", "\u{b}\0\u{4}\0\0\0\u{5}spark"]);
    let reads = db.store.reads();
    assert_eq!(
        (reads.versions(), reads.lists.len()),
        (vec![2], 0),
        "v3 looks newer, but the catalog never pointed to it"
    );
}

#[tokio::test]
async fn a_server_that_speaks_something_else_is_a_clear_error() {
    type Answer = fn(&[u8]) -> Vec<u8>;
    let cases: [(Answer, &str); 4] = [
        (|_| [vec![4], text("Invalid status -128")].concat(), "Kerberos"),
        (|_| b"HTTP/1.1 400 Bad Request\r\n\r\n".into(), "not a metastore's"),
        (|_| vec![0x80, 1, 0, 2, 0x7f, 0xff, 0xff, 0xff], "not a metastore's"),
        (|_| Vec::new(), "timed out"),
    ];
    for (answer, cause) in cases {
        let (db, (uri, _)) = (Db::new().await, serve(answer).await);
        db.history.attach_catalog("c", [("uri", uri.as_str()), ("timeout-ms", "2000")]);
        db.fails("SELECT * FROM c.ns.t.refs", &["table c.ns.t", &uri, cause]).await;
    }
}

#[tokio::test]
async fn a_table_that_the_metastore_leaves_out_of_a_batch_is_asked_for_alone() {
    fn with_batch(request: &[u8], result: Vec<u8>) -> Vec<u8> {
        let name_end = 8 + request[7] as usize;
        match &request[8..name_end] {
            b"get_table_objects_by_name_req" => {
                [&[0x80, 1, 0, 2], &request[4..name_end + 4], &structure(&[(12, 0, result)])[..]]
                    .concat()
            }
            _ => hive_4(request),
        }
    }
    let db = Db::new().await;
    Table::new(2).write(&db.store);
    let sql = "SELECT table_name FROM c.all_tables.refs";
    let (uri, _) = serve(|request| with_batch(request, structure(&[(15, 1, list(12, &[]))]))).await;
    db.history.attach_catalog("c", [("uri", uri.as_str()), ("hive.catalog-name", "spark")]);
    assert_eq!(db.rows(sql).await, ["t"]);

    let (uri, _) = serve(|request| with_batch(request, structure(&[]))).await;
    db.history.attach_catalog("c", [("uri", uri)]);
    db.fails(sql, &["c.ns", "not a list of tables"]).await;
}
