//! Reads a Hudi table's `.hoodie/` folder.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::runtime::SpawnedTask;
use datafusion::physical_plan::metrics::Count;
use futures::{StreamExt, TryStreamExt};

use super::config::Config;
use super::contents::Contents;
use super::instants::{Instant, State};
use crate::error::{Error, Result};
use crate::metadata::decode_text;
use crate::storage::Object;

const MAX_PROPERTIES_BYTES: u64 = 16 << 20;
const MAX_INSTANT_BYTES: u64 = 64 << 20;
/// An instant's file is parsed whole, so few are in memory at once.
const INSTANTS_IN_FLIGHT: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    pub(super) config: Config,
    pub(super) instants: Vec<Instant>,
}

pub(crate) struct HudiTable {
    pub(crate) timeline: Timeline,
    folder: Object,
}

/// Instants' contents by file name. One that was archived since the listing is absent.
#[derive(Debug, Default)]
pub(crate) struct Files(HashMap<String, Contents>);

impl Files {
    pub(super) fn of(&self, instant: &Instant) -> Option<&Contents> {
        self.0.get(&instant.file)
    }
}

impl HudiTable {
    /// `None` if `base` has no `.hoodie/hoodie.properties`.
    pub(crate) async fn open(base: &Object) -> Result<Option<Self>> {
        let hoodie = base.join(".hoodie");
        let file = hoodie.join("hoodie.properties");
        let Some(bytes) = file.read_small(MAX_PROPERTIES_BYTES).await? else { return Ok(None) };
        // An editor may have saved it as Unicode. The values that matter here are ASCII either way.
        let config = Config::parse(decode_text(&bytes).as_bytes()).map_err(|cause| {
            file.blame(Error::invalid(format!("{cause}; restore it from hoodie.properties.backup")))
        })?;
        let folder = config
            .timeline_folder
            .as_ref()
            .map_or_else(|| hoodie.clone(), |name| hoodie.join(name));
        let files = folder.list().await?.files.into_iter().filter_map(|(name, modified)| {
            let mut instant = Instant::parse(&name)?;
            if config.timeline_folder.is_some() && instant.state == State::Completed {
                // As Hudi does for a name of layout 1 in a timeline of layout 2.
                instant
                    .completion
                    .get_or_insert_with(|| modified.format("%Y%m%d%H%M%S%3f").to_string());
            }
            Some(instant)
        });
        let instants = Instant::merge(files);
        Ok(Some(Self { timeline: Timeline { config, instants }, folder }))
    }

    pub(crate) async fn read(
        &self,
        names: BTreeSet<String>,
        bytes_fetched: &Count,
    ) -> Result<Files> {
        let read = async |name: String| {
            let file = self.folder.join(&name);
            let Some(bytes) = file.read_small(MAX_INSTANT_BYTES).await? else { return Ok(None) };
            bytes_fetched.add(bytes.len());
            let contents = SpawnedTask::spawn_blocking(move || Contents::parse(&bytes))
                .await
                .map_err(|error| file.blame(error.into()))?;
            let remedy = "restore it, or leave out data_visible and note";
            Ok::<_, Error>(Some((
                name,
                contents
                    .map_err(|cause| file.blame(Error::invalid(format!("{cause}; {remedy}"))))?,
            )))
        };
        let found: Vec<_> = futures::stream::iter(names)
            .map(read)
            .buffer_unordered(INSTANTS_IN_FLIGHT)
            .try_collect()
            .await?;
        Ok(Files(found.into_iter().flatten().collect()))
    }
}
