//! Our answers against those of Iceberg's Java library, on tables that it wrote.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Db, shared};

pub const NAMES: [&str; 9] =
    ["branches", "deleted", "gzip", "multi", "props", "replaced", "rollback", "trimmed", "v1"];

pub fn expected(table: &Path, name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(table.join(format!("expected/{name}.jsonl"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_key(Value::to_string);
    rows
}

async fn compare(root: &Path) {
    for name in NAMES {
        let (db, table) = (Db::new().await, root.join(name));
        db.open(table.to_str().unwrap());
        // The current file is given as it was opened, and Java opened it where it was written.
        let file = format!("replace(file, '{}', '/tmp/warehouse') AS file", root.display());
        let queries = [
            ("table_properties_log", format!("timestamp, {file}, latest_snapshot_id, properties")),
            (
                "metadata_log_entries",
                format!(
                    "timestamp, {file}, latest_snapshot_id, latest_schema_id, latest_sequence_number"
                ),
            ),
            ("snapshots", "*".into()),
            ("history", "*".into()),
        ];
        for (answer, columns) in queries {
            assert_eq!(
                db.json(&format!("SELECT {columns} FROM t.{answer}")).await,
                expected(&table, answer),
                "{name}.{answer}"
            );
        }
        let refs =
            db.json("SELECT * EXCEPT (created_at) FROM t.refs WHERE created_at IS NULL").await;
        assert_eq!(sorted(refs), sorted(expected(&table, "refs")), "{name}.refs");

        db.set("history = 'all'").await;
        let surviving = |row: &Value| {
            let number: usize = row["file"]
                .as_str()
                .unwrap()
                .rsplit_once("/v")
                .unwrap()
                .1
                .split('.')
                .next()
                .unwrap()
                .parse()
                .unwrap();
            // In `deleted`, v10 is the oldest file left, so it shows no change of its own.
            name != "deleted" || number > 10
        };
        let event = |e: &Value| {
            let change = if e["event"] == "retention_changed" {
                json!("updated")
            } else {
                e["event"].clone()
            };
            json!({"timestamp": e["timestamp"], "file": e["file"], "name": e["name"], "type": e["type"], "change": change,
                   "old_snapshot_id": e["previous_snapshot_id"], "snapshot_id": e["snapshot_id"]})
        };
        let events =
            expected(&table, "ref_events").iter().filter(|e| surviving(e)).map(event).collect();
        let sql = format!(
            "SELECT timestamp, {file}, name, type, change, old_snapshot_id, snapshot_id FROM t.ref_changes WHERE change <> 'initial'"
        );
        assert_eq!(sorted(db.json(&sql).await), sorted(events), "{name}.ref_changes");
        if name != "deleted" {
            let commits: Vec<_> = expected(&table, "commits")
                .iter()
                .map(|c| json!({"timestamp": c["timestamp"], "file": c["file"]}))
                .collect();
            assert_eq!(
                db.json(&format!("SELECT timestamp, {file} FROM t.versions")).await,
                commits,
                "{name}.versions"
            );
        }
    }
}

#[tokio::test]
async fn answers_equal_javas() {
    compare(&Path::new(env!("CARGO_MANIFEST_DIR")).join("sql-tests/tables/java")).await;
}

#[tokio::test]
#[ignore = "needs ../shared/reference"]
async fn answers_equal_javas_on_the_shared_tables() {
    compare(&shared("reference")).await;
}
