//! A warehouse folder in Hadoop's layout: `<warehouse>/<namespace>/…/<table>/metadata/`.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;

use super::{Catalog, ListedTable, TablePointer};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::{Location, Object, Properties, Storage, Stores};

pub(super) struct Warehouse {
    root: Location,
    storage: Storage,
}

impl Warehouse {
    pub(super) fn new(stores: &Arc<Stores>, properties: &Arc<Properties>) -> Result<Self> {
        let root = properties
            .first(&["uri", "warehouse"])
            .ok_or_else(|| Error::config("set its warehouse to a folder"))?;
        Ok(Self {
            root: Location::parse_typed(root).map_err(Error::config)?,
            storage: Storage::new(stores, properties),
        })
    }

    fn folder<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Location> {
        names.into_iter().try_fold(self.root.clone(), |folder, name| match name {
            _ if matches!(name, "" | "." | "..") || name.contains('/') => {
                Err(Error::invalid(format!("{name:?} cannot be a folder's name")))
            }
            _ => Ok(folder.join(name)),
        })
    }
}

enum Folder {
    Table,
    Namespace,
    /// A table of another format, whose partitions are no namespaces.
    Foreign,
}

async fn classify(folder: &Object) -> Result<Folder> {
    let metadata = folder.join("metadata");
    if metadata.join("version-hint.text").exists().await? {
        return Ok(Folder::Table);
    }
    let inside = folder.list().await?.folders;
    let has = |name: &str| inside.iter().any(|found| found == name);
    if has("metadata")
        && metadata.list().await?.files.iter().any(|(name, _)| name.contains(".metadata.json"))
    {
        return Ok(Folder::Table);
    }
    Ok(if has("_delta_log") || has(".hoodie") { Folder::Foreign } else { Folder::Namespace })
}

#[async_trait]
impl Catalog for Warehouse {
    async fn list_namespaces(&self, parent: &[String]) -> Result<Vec<Vec<String>>> {
        Ok(self.list(parent).await?.0)
    }

    async fn list_tables(&self, namespace: &[String]) -> Result<Vec<ListedTable>> {
        Ok(self.list(namespace).await?.1)
    }

    async fn list(&self, namespace: &[String]) -> Result<(Vec<Vec<String>>, Vec<ListedTable>)> {
        let parent = self.storage.open(self.folder(namespace.iter().map(String::as_str))?);
        let listing = parent.list().await?;
        if namespace.is_empty() && listing.folders.is_empty() && listing.files.is_empty() {
            return Err(Error::config(format!(
                "the warehouse {} is empty or does not exist; check its location",
                self.root
            )));
        }
        let parent = &parent;
        let names = listing
            .folders
            .into_iter()
            .filter(|name| !name.starts_with('.') && !name.contains('='));
        let mut folders = futures::stream::iter(names)
            .map(|name| async move { (classify(&parent.join(&name)).await, name) })
            .buffer_unordered(parent.access.requests.concurrency);
        let (mut namespaces, mut tables) = (Vec::new(), Vec::new());
        while let Some((folder, name)) = folders.next().await {
            match folder {
                Ok(Folder::Namespace) => namespaces.push([namespace, &[name]].concat()),
                // A folder that may not be read is listed as a table, so that it fails alone.
                Err(error) if error.kind() == ErrorKind::Denied => {
                    tables.push(ListedTable::new(name))
                }
                Err(error) => return Err(error),
                Ok(Folder::Table) => tables.push(ListedTable::new(name)),
                Ok(Folder::Foreign) => {}
            }
        }
        Ok((namespaces, tables))
    }

    async fn load_table(&self, namespace: &[String], name: &str) -> Result<TablePointer> {
        let folder = self.folder(namespace.iter().map(String::as_str).chain([name]))?;
        Ok(TablePointer { is_folder: true, ..TablePointer::new(folder.to_string()) })
    }
}
