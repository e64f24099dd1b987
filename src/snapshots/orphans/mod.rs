//! The stored files that a table does not need.
//!
//! People delete what this finds, so it refuses wherever it cannot be sure.

mod folder;
mod spelling;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use self::folder::Folder;
use self::spelling::plain_form;
use super::reachable::Reachable;
use super::scan::ManifestScan;
use crate::error::{Error, Result};
use crate::manifest::EntryFields;
use crate::runtime::Lease;
use crate::storage::Location;

#[derive(Debug)]
pub(crate) struct Orphan {
    pub(crate) path: String,
    pub(crate) size: u64,
    pub(crate) modified_ms: i64,
    pub(crate) is_metadata_file: bool,
}

/// Where a needed file lies, in plain form.
enum Whereabouts {
    /// With its path from the table's folder.
    Inside(String),
    /// With its whole path, and that as recorded.
    Outside(String, String),
}

/// The orphans, sorted by path, with the lease on their memory.
pub(crate) async fn find_orphans(scan: &Arc<ManifestScan>) -> Result<(Vec<Orphan>, Lease)> {
    let refusal = |error: Error| {
        error.context(format_args!("cannot tell the orphans of {}", scan.scan.table.source))
    };
    find(scan).await.map_err(refusal)
}

async fn find(scan: &Arc<ManifestScan>) -> Result<(Vec<Orphan>, Lease)> {
    refuse_unless_whole_table(scan)?;
    let (env, home) = (scan.env(), scan.places.home());
    let lease = env.lease_needed_now();
    let mut unneeded = folder::list(scan, &home, &lease).await?;
    if home.location.is_local() {
        let key = home.location.key.clone();
        unneeded = env
            .compute(true, move || folder::refuse_links(&key, &unneeded).map(|()| unneeded))
            .await??;
    }
    strike_off_needed(scan, &home.location, &mut unneeded).await?;
    folder::refuse_other_tables(scan, &home, &unneeded).await?;

    let cutoff_ms = env.now_ms.saturating_sub_unsigned(env.options.orphan_age_ms);
    let old = unneeded.into_values().flatten().filter(|file| file.modified_ms <= cutoff_ms);
    let mut orphans: Vec<Orphan> = old
        .map(|file| Orphan {
            path: home.location.join(&file.path).to_string(),
            size: file.size,
            modified_ms: file.modified_ms,
            is_metadata_file: file.is_metadata_file(),
        })
        .collect();
    orphans.sort_by(|a, b| a.path.cmp(&b.path));
    if !orphans.is_empty() && scan.is_garbage_collection_off() {
        env.warn(format!("{} has gc.enabled = false, as tables do that share their files; Spark would remove no orphan", scan.scan.table.source));
    }
    Ok((orphans, lease))
}

fn refuse_unless_whole_table(scan: &ManifestScan) -> Result<()> {
    let target = &scan.current.target;
    let reason = if target.is_fixed {
        "it was opened by a metadata file, and later versions may need other files; open it by its catalog or its folder"
    } else if target.is_guess {
        "its current metadata file was guessed; open it by its catalog"
    } else if target.has_history_elsewhere || scan.metadata().property("nessie.commit.id").is_some()
    {
        "Nessie keeps commits and branches that its metadata does not show; use Nessie's garbage collector"
    } else if target.metadata_location().is_none() {
        "its catalog does not say where its metadata file is; use that catalog's own maintenance"
    } else if !scan.places.knows_home() {
        "it lies elsewhere than its `location` says, and not in a folder named metadata, so its own folder is unknown; restore the layout"
    } else {
        return Ok(());
    };
    Err(Error::config(reason))
}

async fn strike_off_needed(
    scan: &Arc<ManifestScan>,
    home: &Location,
    unneeded: &mut Folder,
) -> Result<()> {
    let reachable = Reachable::read(Arc::clone(scan), false).await?;
    let plain_home = (home.root(), plain_form(&home.key));
    let mut outside = Vec::new();
    let mut strike_off = |needed: Whereabouts| match needed {
        Whereabouts::Inside(path) => drop(unneeded.remove(&path)),
        // Only a path that ends like a listed one can matter.
        Whereabouts::Outside(path, recorded) => {
            let endings =
                path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([path.as_str()]);
            outside.extend(
                endings
                    .filter(|ending| unneeded.contains_key(*ending))
                    .map(|ending| (ending.to_owned(), recorded.clone())),
            );
        }
    };
    for file in &reachable.metadata_files {
        strike_off(whereabouts(scan.places.place_of(&file.path), &file.path, &plain_home));
        for object in scan.places.of_manifest(&file.path) {
            strike_off(whereabouts(Some(object.location), &file.path, &plain_home));
        }
    }
    scan.env().metrics.manifests_listed.add(reachable.manifests.len());
    let manifests =
        futures::stream::iter(reachable.manifests).map(|(listed, _)| Ok(listed)).boxed();
    let for_work = Arc::clone(scan);
    let mut pieces = scan.read(manifests, EntryFields::PATH, move |files| {
        let paths = (0..files.len()).filter(|row| files.is_live(*row)).map(|row| files.path(row));
        let found = paths.map(|path| {
            path.map(|path| whereabouts(for_work.places.place_of(path), path, &plain_home))
        });
        Ok((found.collect::<Result<Vec<_>>>()?, 2 * files.entries.size_in_memory))
    });
    while let Some(needed) = pieces.try_next().await? {
        needed.into_iter().for_each(&mut strike_off);
    }
    match outside
        .iter()
        .find_map(|(ending, recorded)| Some((unneeded.get(ending)?.first()?, recorded)))
    {
        Some((listed, recorded)) => Err(Error::config(format!(
            "it needs {recorded}, which may be {} under another authority or mount point; check whether they are one file",
            home.join(&listed.path)
        ))),
        None => Ok(()),
    }
}

/// `home` is the root of the table's store, and the plain form of its folder there.
fn whereabouts(
    place: Option<Location>,
    recorded: &str,
    (root, home): &(String, String),
) -> Whereabouts {
    let inside = place.filter(|place| place.root() == *root).and_then(|place| {
        let path = plain_form(&place.key);
        let below = if home.is_empty() {
            Some(path.as_str())
        } else {
            path.strip_prefix(home)?.strip_prefix('/')
        };
        below.map(str::to_owned)
    });
    inside.map_or_else(
        || Whereabouts::Outside(plain_form(recorded), recorded.into()),
        Whereabouts::Inside,
    )
}
