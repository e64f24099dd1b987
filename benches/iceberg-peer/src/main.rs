//! Reads a table's property history with the `iceberg` crate's parser: `iceberg-peer FILE RUNS`.
//! Prints the median seconds, then the rows as JSON.

use std::error::Error;
use std::io::Read;
use std::time::Instant;

use iceberg::spec::TableMetadata;
use rayon::prelude::*;
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Enough to keep every core parsing while the other threads wait for a remote store.
const REMOTE_THREADS: usize = 32;

fn read(agent: &ureq::Agent, location: &str) -> Result<TableMetadata> {
    let mut bytes = Vec::new();
    if location.starts_with("http://") {
        agent.get(location).call()?.into_body().into_reader().read_to_end(&mut bytes)?;
    } else {
        bytes = std::fs::read(location)?;
    }
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let compressed = std::mem::take(&mut bytes);
        flate2::read::GzDecoder::new(&compressed[..]).read_to_end(&mut bytes)?;
    }
    Ok(serde_json::from_slice(&bytes)?)
}

fn history(agent: &ureq::Agent, file: &str) -> Result<Vec<Value>> {
    let row = |file: &str, metadata: &TableMetadata| json!({"file": file, "latest_snapshot_id": metadata.current_snapshot_id(), "properties": metadata.properties()});
    let folder = file.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let current = read(agent, file)?;
    let old_row = |entry: &iceberg::spec::MetadataLog| {
        let name = entry.metadata_file.rsplit('/').next().unwrap_or_default();
        Ok(row(name, &read(agent, &format!("{folder}/{name}"))?))
    };
    let mut rows = current.metadata_log().par_iter().map(old_row).collect::<Result<Vec<_>>>()?;
    rows.push(row(file, &current));
    Ok(rows)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, runs] = &arguments[..] else { return Err("usage: iceberg-peer FILE RUNS".into()) };
    if file.starts_with("http://") {
        rayon::ThreadPoolBuilder::new().num_threads(REMOTE_THREADS).build_global()?;
    }
    let pool = ureq::Agent::config_builder().max_idle_connections(REMOTE_THREADS);
    let agent = pool.max_idle_connections_per_host(REMOTE_THREADS).build().new_agent();
    let rows = history(&agent, file)?;
    let mut seconds = Vec::new();
    for _ in 0..runs.parse()? {
        let began = Instant::now();
        history(&agent, file)?;
        seconds.push(began.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    println!("{}", seconds[seconds.len() / 2]);
    rows.iter().for_each(|row| println!("{row}"));
    Ok(())
}
