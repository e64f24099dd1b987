//! The few facts that are needed from inside a completed instant's file, JSON or Avro.

use std::collections::HashSet;

use serde_json::Value;

#[derive(Debug, Default)]
pub(super) struct Contents {
    /// The file groups to which it appended log files.
    pub(super) logged: HashSet<String>,
    /// The file groups for which it wrote a base file, or which it replaced.
    pub(super) rewritten: HashSet<String>,
    /// The requested times of the instants that it rolled back.
    pub(super) rolled_back: HashSet<String>,
}

impl Contents {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let root = match bytes {
            // Hudi writes an empty file for a commit that wrote nothing.
            [] => Value::Null,
            [b'O', b'b', b'j', 1, ..] => {
                from_avro(bytes).map_err(|error| format!("it is not readable Avro ({error})"))?
            }
            _ => serde_json::from_slice(bytes)
                .map_err(|error| format!("it is neither Avro nor JSON ({error})"))?,
        };
        let mut contents = Self::default();
        // A file id is unique only within its partition.
        let by_partition = |key: &str| {
            let partitions = root[key].as_object().into_iter().flatten();
            partitions.flat_map(|(partition, list)| items(list).map(move |item| (partition, item)))
        };
        for (partition, stat) in by_partition("partitionToWriteStats") {
            let name =
                stat["path"].as_str().unwrap_or_default().rsplit('/').next().unwrap_or_default();
            let groups =
                if name.contains(".log.") { &mut contents.logged } else { &mut contents.rewritten };
            groups.insert(format!("{partition}/{}", stat["fileId"].as_str().unwrap_or_default()));
        }
        for (partition, id) in by_partition("partitionToReplaceFileIds") {
            contents.rewritten.insert(format!("{partition}/{}", id.as_str().unwrap_or_default()));
        }
        // The first is a rollback's list, the second a restore's.
        let victims = items(&root["commitsRollback"]).chain(items(&root["instantsToRollback"]));
        contents.rolled_back = victims.filter_map(Value::as_str).map(str::to_owned).collect();
        Ok(contents)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn from_avro(bytes: &[u8]) -> apache_avro::AvroResult<Value> {
    apache_avro::Reader::new(bytes)?
        .next()
        .map_or(Ok(Value::Null), |record| Value::try_from(record?))
}
