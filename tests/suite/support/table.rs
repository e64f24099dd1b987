//! Constructs a table's metadata files.

use std::io::Write;

use serde_json::{Value, json};

use super::store::TestStore;

pub const JAVA: &str = "format-version table-uuid location last-updated-ms current-schema-id schemas default-spec-id partition-specs \
    default-sort-order-id sort-orders properties current-snapshot-id refs snapshots snapshot-log metadata-log";
pub const PYICEBERG: &str = "location table-uuid last-updated-ms schemas current-schema-id partition-specs default-spec-id properties \
    current-snapshot-id snapshots snapshot-log metadata-log sort-orders default-sort-order-id refs format-version";
pub const SORTED: &str = "current-schema-id current-snapshot-id default-sort-order-id default-spec-id format-version \
    last-updated-ms location metadata-log partition-specs properties refs schemas snapshot-log snapshots sort-orders table-uuid";
pub const SNAPSHOTS_FIRST: &str = "snapshots format-version table-uuid location last-updated-ms properties current-snapshot-id refs metadata-log";

/// 2026-01-01T00:00:00Z.
pub const START: i64 = 1_767_225_600_000;
pub const MINUTE: i64 = 60_000;

/// The time of version `number` of [`Table::new`], as SQL.
pub fn time_of(number: usize) -> String {
    format!("to_timestamp_millis({})", START + number as i64 * MINUTE)
}

#[derive(Clone)]
pub struct Table {
    /// Within the store.
    pub folder: String,
    /// `v1` first. Each one's log is made when it is written, unless it has one.
    pub versions: Vec<Value>,
    pub order: &'static str,
    pub log_entries: usize,
    /// Snapshots in every version besides its own, to give files a real one's bulk.
    pub padding: usize,
    pub gzip: bool,
}

impl Table {
    /// Version N is N minutes after `START`, has the property `n` = N, and `main` at snapshot N.
    pub fn new(versions: usize) -> Self {
        let version = |n: i64| {
            json!({
                "format-version": 2, "table-uuid": "aaaaaaaa-0000-0000-0000-000000000000", "location": "s3://b/t",
                "last-updated-ms": START + n * MINUTE, "properties": {"n": n.to_string()}, "current-snapshot-id": n,
                "current-schema-id": 0, "schemas": [{"schema-id": 0, "fields": [{"id": 1, "name": "id", "type": "long", "required": false}]}],
                "default-spec-id": 0, "partition-specs": [{"spec-id": 0, "fields": []}],
                "default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}],
                "refs": {"main": {"snapshot-id": n, "type": "branch"}},
                "snapshots": [{"snapshot-id": n, "timestamp-ms": START + n * MINUTE, "summary": {"operation": "append"}}],
                "snapshot-log": [{"snapshot-id": n, "timestamp-ms": START + n * MINUTE}],
            })
        };
        Self {
            folder: "t".into(),
            versions: (1..=versions as i64).map(version).collect(),
            order: JAVA,
            log_entries: 100,
            padding: 0,
            gzip: false,
        }
    }

    /// Files of about a megabyte.
    pub fn large(versions: usize) -> Self {
        Self { padding: 1000, ..Self::new(versions) }
    }

    pub fn at(self, folder: &str) -> Self {
        Self { folder: folder.into(), ..self }
    }

    pub fn version(&mut self, number: usize) -> &mut Value {
        &mut self.versions[number - 1]
    }

    pub fn key(&self, number: usize) -> String {
        format!(
            "{}/metadata/v{number}{}.metadata.json",
            self.folder,
            if self.gzip { ".gz" } else { "" }
        )
    }

    pub fn text(&self, number: usize) -> String {
        let mut version = self.versions[number - 1].as_object().unwrap().clone();
        let entry = |n: usize| json!({"timestamp-ms": self.versions[n - 1]["last-updated-ms"], "metadata-file": format!("s3://b/{}", self.key(n))});
        version.entry("metadata-log").or_insert_with(|| {
            (number.saturating_sub(self.log_entries).max(1)..number).map(entry).collect()
        });
        let mut members: Vec<_> = version.into_iter().collect();
        members.sort_by_key(|(key, _)| {
            self.order.split(' ').position(|known| known == key).unwrap_or(usize::MAX)
        });
        let member = |(key, value): &(String, Value)| {
            let mut text = value.to_string();
            if key == "snapshots" && self.padding > 0 {
                let filler = "x".repeat(950);
                let snapshot = |id: usize| {
                    format!(
                        r#"{{"snapshot-id":{},"timestamp-ms":1,"summary":{{"metadata-log":"{filler}"}}}},"#,
                        1_000_000 + id
                    )
                };
                text.insert_str(1, &(0..self.padding).map(snapshot).collect::<String>());
            }
            format!("{}:{text}", json!(key))
        };
        format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(","))
    }

    /// Writes every version and a hint, and returns the current file's location.
    pub fn write(&self, store: &TestStore) -> String {
        let count = self.versions.len();
        for number in 1..=count {
            let text = self.text(number).into_bytes();
            store.put_file(&self.key(number), if self.gzip { gzip(&text) } else { text });
        }
        store.put_file(&format!("{}/metadata/version-hint.text", self.folder), count.to_string());
        format!("s3://b/{}", self.key(count))
    }

    /// Writes a copy under a local folder.
    pub fn copy_to(&self, folder: &std::path::Path) {
        std::fs::create_dir_all(folder.join("metadata")).unwrap();
        for number in 1..=self.versions.len() {
            std::fs::write(
                folder.join(format!("metadata/v{number}.metadata.json")),
                self.text(number),
            )
            .unwrap();
        }
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The property `n` of each version.
pub const NUMBERS: &str = "SELECT properties['n'] FROM t.table_properties_log";

pub fn numbers(range: std::ops::RangeInclusive<usize>) -> Vec<String> {
    range.map(|n| n.to_string()).collect()
}
