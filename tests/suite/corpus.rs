//! Tables that many engines wrote, against a whole-file parse that shares no code with ours.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Db, shared, tables_without_manifests};

pub fn parse(file: &Path) -> Option<Value> {
    let mut bytes = std::fs::read(file).ok()?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        flate2::read::GzDecoder::new(&std::mem::take(&mut bytes)[..])
            .read_to_end(&mut bytes)
            .unwrap();
    }
    Some(serde_json::from_slice(&bytes).unwrap())
}

fn snapshot_id(metadata: &Value) -> Value {
    json!(metadata["current-snapshot-id"].as_i64().filter(|id| *id != -1))
}

fn expected_log(current_file: &Path) -> Vec<Value> {
    let current = parse(current_file).unwrap();
    let row = |time: &Value, file: &str, metadata: Option<&Value>| {
        let properties =
            metadata.map(|metadata| metadata.get("properties").cloned().unwrap_or(json!({})));
        json!({"timestamp": time, "file": file, "latest_snapshot_id": metadata.map(snapshot_id), "properties": properties})
    };
    let mut rows = Vec::new();
    for entry in current["metadata-log"].as_array().into_iter().flatten() {
        let (time, file) = (&entry["timestamp-ms"], entry["metadata-file"].as_str().unwrap());
        let beside = current_file.with_file_name(file.rsplit('/').next().unwrap());
        if beside != current_file {
            rows.push(row(time, file, parse(&beside).as_ref()));
        } else if *time != current["last-updated-ms"] {
            rows.push(row(time, file, None));
        }
    }
    rows.push(row(&current["last-updated-ms"], current_file.to_str().unwrap(), Some(&current)));
    rows
}

fn expected_refs(current: &Value) -> Vec<Value> {
    let mut refs = current["refs"].as_object().cloned().unwrap_or_default();
    if !snapshot_id(current).is_null() {
        refs.entry("main")
            .or_insert(json!({"type": "branch", "snapshot-id": snapshot_id(current)}));
    }
    let row = |(name, r): (String, Value)| {
        json!({"name": name, "type": r["type"].as_str().unwrap().to_uppercase(), "snapshot_id": r["snapshot-id"], "created_at": null,
               "max_reference_age_in_ms": r["max-ref-age-ms"], "min_snapshots_to_keep": r["min-snapshots-to-keep"],
               "max_snapshot_age_in_ms": r["max-snapshot-age-ms"]})
    };
    refs.sort_keys();
    refs.into_iter().map(row).collect()
}

fn current_files() -> Vec<PathBuf> {
    let index = std::fs::read_to_string(shared("corpus/INDEX.tsv")).unwrap();
    let files: Vec<_> = index
        .lines()
        .skip(1)
        .map(|line| shared("corpus").join(line.split('\t').take(2).collect::<Vec<_>>().join("/")))
        .collect();
    assert_eq!(files.len(), 43);
    files
}

#[tokio::test]
#[ignore = "needs ../shared/corpus"]
async fn every_table_equals_a_whole_file_parse() {
    for file in current_files() {
        let db = Db::new().await;
        db.open(file.to_str().unwrap());
        if file.ends_with("vfinal.metadata.json") {
            for table in ["table_properties_log", "refs"] {
                db.fails(
                    &format!("SELECT * FROM t.{table}"),
                    &["vfinal.metadata.json", "past the signed 64-bit range"],
                )
                .await;
            }
            continue;
        }
        for verify in [false, true] {
            db.set(&format!("verify = {verify}")).await;
            assert_eq!(
                db.json("SELECT * FROM t.table_properties_log").await,
                expected_log(&file),
                "{file:?}"
            );
            assert_eq!(
                db.json("SELECT * FROM t.refs").await,
                expected_refs(&parse(&file).unwrap()),
                "{file:?}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs ../shared/corpus"]
async fn every_virtual_table_runs_on_every_table() {
    let singles = ["iceberg", "iceberg-rust"]
        .map(|source| std::fs::read_dir(shared(&format!("corpus/single/{source}/valid"))).unwrap());
    for file in current_files()
        .into_iter()
        .chain(singles.into_iter().flatten().map(|entry| entry.unwrap().path()))
    {
        let db = Db::new().await;
        db.open(file.to_str().unwrap());
        db.set("history = 'all'").await;
        for table in tables_without_manifests() {
            if let Err(error) = db.batches(&format!("SELECT * FROM t.{table}")).await {
                assert!(
                    file.ends_with("vfinal.metadata.json") && error.to_string().contains("64-bit"),
                    "{table}: {error}"
                );
            }
        }
    }
}
