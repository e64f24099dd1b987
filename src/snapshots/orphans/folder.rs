//! The files in a table's folder, and the signs that they are not that table's alone.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;

use super::spelling::plain_form;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::Fields;
use crate::open::{ReadRange, Reader, suggests_file};
use crate::runtime::{Lease, ReadAhead};
use crate::snapshots::scan::ManifestScan;
use crate::storage::{Object, file_name};

const OTHER_FORMATS: [(&str, &str); 2] = [("_delta_log", "Delta"), (".hoodie", "Hudi")];

#[derive(Debug)]
pub(super) struct StoredFile {
    /// From the table's folder.
    pub(super) path: String,
    pub(super) size: u64,
    pub(super) modified_ms: i64,
}

impl StoredFile {
    pub(super) fn is_metadata_file(&self) -> bool {
        let name = file_name(&self.path);
        name.contains(".metadata.json") && suggests_file(name)
    }
}

/// By the plain form of their paths.
pub(super) type Folder = HashMap<String, Vec<StoredFile>>;

/// Every file below `home` but the hidden ones and the version hint.
pub(super) async fn list(scan: &ManifestScan, home: &Object, lease: &Lease) -> Result<Folder> {
    let partition_fields = scan.shape.specs.values().flat_map(|spec| &spec.fields);
    let partition_folders: Vec<String> =
        partition_fields.map(|field| format!("{}=", field.name)).collect();
    let is_hidden = |name: &str| {
        name.starts_with(['_', '.'])
            && !partition_folders.iter().any(|start| name.starts_with(start))
    };
    let (mut folder, mut size) = (Folder::new(), 0);
    let listed = home.walk(|file| {
        let key: &str = file.location.as_ref();
        let path = key.strip_prefix(&home.location.key).unwrap_or(key).trim_start_matches('/');
        if let Some((marker, format)) = OTHER_FORMATS.iter().find(|(marker, _)| path.split('/').any(|name| name == *marker)) {
            return Err(Error::config(format!(
                "its folder holds {marker}, so a {format} table may need files that Iceberg does not; use {format}'s own cleaning"
            )));
        }
        if !path.split('/').any(is_hidden) && file_name(path) != "version-hint.text" {
            size += 2 * path.len() + 200;
            lease.resize(size)?;
            let stored = StoredFile { path: path.into(), size: file.size, modified_ms: file.last_modified.timestamp_millis() };
            folder.entry(plain_form(path)).or_insert_with(|| Vec::with_capacity(1)).push(stored);
        }
        Ok(true)
    });
    listed.await?;
    Ok(folder)
}

/// A symbolic link gives one file two paths, and a table records only one of them. This blocks.
pub(super) fn refuse_links(home_key: &str, folder: &Folder) -> Result<()> {
    let Ok(home) = Path::new("/").join(home_key).canonicalize() else { return Ok(()) };
    let mut paths = folder.values().flatten().map(|file| home.join(&file.path));
    match paths.find(|path| path.canonicalize().is_ok_and(|real| real != *path)) {
        Some(path) => Err(Error::config(format!(
            "{} is reached through a symbolic link, so a needed file may be listed under another name; replace the link",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// Fails if one of the metadata files that the table does not need is another table's.
pub(super) async fn refuse_other_tables(
    scan: &Arc<ManifestScan>,
    home: &Object,
    unneeded: &Folder,
) -> Result<()> {
    let files = unneeded
        .values()
        .flatten()
        .filter(|file| file.is_metadata_file())
        .map(|file| home.join(&file.path));
    let own_folders = [scan.places.metadata_folder(), home.join("metadata")]
        .map(|folder| folder.location.canonical());
    let ahead =
        ReadAhead { expected_bytes: 64 << 10, most_at_once: scan.env().options.concurrency };
    let for_tasks = Arc::clone(scan);
    let checks = ahead.of(scan.env(), files.collect::<Vec<_>>(), move |file: Object, lease| {
        let (scan, is_beside) = (Arc::clone(&for_tasks), own_folders.contains(&file.location.parent().canonical()));
        async move {
            if is_beside && !has_other_uuid(&scan, &file, &lease).await? {
                return Ok(());
            }
            Err(Error::config(format!(
                "{} is the metadata of another table, whose files would be listed; move or remove that table first",
                file.location
            )))
        }
    });
    checks.try_for_each(|_| async { Ok(()) }).await
}

async fn has_other_uuid(scan: &ManifestScan, file: &Object, lease: &Lease) -> Result<bool> {
    let wanted = Fields::TABLE_UUID;
    let reader = Reader { env: scan.env(), lease, wanted, prove_end: false };
    match reader.read(file, ReadRange::unknown(wanted)).await {
        Ok(read) => Ok(read.metadata.table_uuid.is_some()
            && read.metadata.table_uuid != scan.metadata().table_uuid),
        // What a failed write left is no table.
        Err(error) if matches!(error.kind(), ErrorKind::FileNotFound | ErrorKind::Invalid) => {
            Ok(false)
        }
        Err(error) => Err(file.with_path(error)),
    }
}
