//! The manifests of other projects' tables, against `apache-avro`'s reading of the same files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use apache_avro::types::Value as Avro;
use serde_json::{Value, json};

use crate::support::{Db, shared, spark_json};

/// In the form of `spark_json`. An array of pairs is a map.
fn as_json(value: &Avro) -> Value {
    match value {
        Avro::Null => Value::Null,
        Avro::Union(_, inner) => as_json(inner),
        Avro::Int(number) => json!(number),
        Avro::Long(number) => json!(number),
        Avro::String(text) => json!(text),
        Avro::Bytes(bytes) => json!(spark_json::base64(bytes)),
        Avro::Array(items) => items.iter().map(as_json).collect(),
        Avro::Record(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), as_json(value))).collect()
        }
        other => json!(format!("{other:?}")),
    }
}

fn records(folder: &Path, recorded: &Value) -> Option<Vec<Value>> {
    let file = std::fs::File::open(folder.join(recorded.as_str()?.rsplit('/').next()?)).ok()?;
    let reader =
        apache_avro::Reader::new(file).unwrap_or_else(|error| panic!("{recorded}: {error}"));
    Some(reader.map(|record| as_json(&record.unwrap())).collect())
}

const PLAIN: &str = "file_path record_count file_size_in_bytes key_metadata split_offsets equality_ids sort_order_id \
                     referenced_data_file content_offset content_size_in_bytes";
const MAPS: &str =
    "column_sizes value_counts null_value_counts nan_value_counts lower_bounds upper_bounds";

/// The entries of all snapshots, or `None` if a list or a manifest is not there.
fn expected_entries(folder: &Path, metadata: &Value) -> Option<Vec<Value>> {
    let (mut seen, mut rows) = (BTreeSet::new(), Vec::new());
    for snapshot in metadata["snapshots"].as_array()? {
        for listed in records(folder, &snapshot["manifest-list"])? {
            if !seen.insert(listed["manifest_path"].to_string()) {
                continue;
            }
            for entry in records(folder, &listed["manifest_path"])? {
                let (file, id) = (&entry["data_file"], &entry["snapshot_id"]);
                let mut row = json!({
                    "status": entry["status"],
                    "snapshot_id": if id.is_null() { &listed["added_snapshot_id"] } else { id },
                    "content": file["content"].as_i64().unwrap_or(0),
                    "spec_id": listed["partition_spec_id"],
                });
                PLAIN.split_whitespace().for_each(|name| row[name] = file[name].clone());
                for name in MAPS.split_whitespace() {
                    let pair = |pair: &Value| (pair["key"].to_string(), pair["value"].clone());
                    row[name] = file[name]
                        .as_array()
                        .map_or(Value::Null, |pairs| pairs.iter().map(pair).collect());
                }
                row.as_object_mut().unwrap().retain(|_, value| !value.is_null());
                rows.push(row);
            }
        }
    }
    Some(spark_json::sorted(rows))
}

fn metadata_files(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => metadata_files(&path, found),
            false => {
                found.extend(path.to_str().unwrap().ends_with("metadata.json").then_some(path))
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs ../shared/corpus and ../shared/reference"]
async fn entries_equal_apache_avros() {
    let (db, mut files, mut compared) = (Db::new().await, Vec::new(), BTreeSet::new());
    ["corpus", "reference"]
        .into_iter()
        .for_each(|folder| metadata_files(&shared(folder), &mut files));
    let fields = format!("content spec_id {PLAIN} {MAPS}");
    let fields =
        Vec::from_iter(fields.split_whitespace().map(|name| format!("data_file.{name} AS {name}")))
            .join(", ");
    for file in files.iter().filter(|file| !file.ends_with("vfinal.metadata.json")) {
        let folder = file.parent().unwrap();
        let Some(metadata) = crate::corpus::parse(file) else { continue };
        let Some(expected) = expected_entries(folder, &metadata).filter(|rows| !rows.is_empty())
        else {
            continue;
        };
        db.open(file.to_str().unwrap());
        let ours = spark_json::rows(
            &db,
            &format!("SELECT status, snapshot_id, {fields} FROM t.all_entries"),
        )
        .await;
        assert_eq!(ours, expected, "{file:?}");
        for table in ["all_entries", "all_manifests", "partitions"] {
            db.batches(&format!("SELECT * FROM t.{table}"))
                .await
                .unwrap_or_else(|error| panic!("{file:?}: {error}"));
        }
        compared.insert(folder);
    }
    println!("{} tables\n{}", compared.len(), db.take_warnings());
    assert!(compared.len() >= 20, "{compared:?}");
}
