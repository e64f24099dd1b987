//! `reachable_files`: one row a path that the current version needs.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::declare::{Role, Rows, Shape, Table, VirtualTable, once_ready};
use crate::error::Result;
use crate::metadata::Fields;
use crate::runtime::Lease;
use crate::snapshots::{
    Damage, FileKind, Keep, ManifestScan, NeededFile, Parts, Reachable, stored_sizes,
};
use crate::versions::{Scan, Travel};

const KINDS: [(&str, Fields); FileKind::NAMES.len()] = {
    let (mut kinds, mut at) = ([("", Fields::empty()); FileKind::NAMES.len()], 0);
    while at < kinds.len() {
        kinds[at].0 = FileKind::NAMES[at];
        at += 1;
    }
    kinds
};
const OF_THE_STORE: [&str; 2] = ["missing", "stored_bytes"];

struct Row {
    file: NeededFile,
    keep: Arc<Keep>,
    ref_names: Arc<[String]>,
    stored_bytes: Option<u64>,
}

pub(super) fn table() -> VirtualTable {
    let meaning = "Each path that the current version needs, once: what a backup must copy.";
    Table::new("reachable_files", meaning, Shape::Manifests, rows)
        .of_current(Reachable::FIELDS)
        .column(
            "kind",
            "`metadata`, `manifest_list`, `manifest`, `data`, `position_deletes`, `equality_deletes`, `statistics` or `partition_statistics`.",
            |r| r.file.kind.name(),
        )
        .role(Role::Kind)
        .column("path", "Its location, as recorded.", |r| String::from(&*r.file.path))
        .nullable("size_in_bytes", "Its size, as recorded. Metadata files and lists have none.", |r| r.file.size)
        .nullable("partition", "As in `files`. NULL for other kinds, and for a Puffin file of several partitions.", |r| r.file.partition.clone())
        .of_current(ManifestScan::SHAPE_FIELDS)
        .column("in_current", "`main`'s snapshot needs it, or it is the current metadata file.", |r| r.keep.in_current)
        .column("kept_by", "The refs for which expiry, run now, would keep a snapshot that needs it, sorted.", |r| {
            Vec::from_iter(r.keep.refs.iter().map(|at| r.ref_names[*at as usize].clone()))
        })
        .column("expirable", "That expiry would delete it.", |r| !r.keep.survives)
        .column("missing", "The store says that it does not exist. The store is asked only if this or the next is selected.", |r| r.stored_bytes.is_none())
        .nullable("stored_bytes", "Its size in the store.", |r| r.stored_bytes.map(u64::cast_signed))
        .finish_with_kinds(&KINDS)
.travelling(Travel::ToSnapshot)
}

fn rows(scan: Arc<Scan>) -> Rows<Row> {
    once_ready(async move {
        let manifests = ManifestScan::open_with(Arc::clone(&scan), Damage::Report).await?;
        if scan.wants(&["expirable"]) && manifests.is_garbage_collection_off() {
            scan.env.warn(format!("{} has gc.enabled = false, so expiry is refused; `expirable` shows what it would delete otherwise", scan.table.source));
        }
        let reachable = Reachable::read(manifests, scan.wants(&["kept_by", "expirable"])).await?;
        let copies = if scan.wants(&OF_THE_STORE) { 2 } else { 1 };
        let parts = Parts::new(reachable, scan.wants(&["partition"]), copies);
        let next = |(mut parts, is_first): (Parts, bool)| async move {
            Ok(next_rows(&mut parts, is_first).await?.map(|rows| (rows, (parts, false))))
        };
        Ok(futures::stream::try_unfold((parts, true), next)
            .map(|rows: Result<_>| rows)
            .try_flatten()
            .boxed())
    })
}

/// The first part has the metadata files too, so that one listing can serve all.
async fn next_rows(parts: &mut Parts, is_first: bool) -> Result<Option<Rows<Row>>> {
    let manifests = Arc::clone(&parts.reachable.scan);
    let is_wanted = |kind: &FileKind| manifests.scan.request.kinds.contains(&kind.name());
    let part: Option<(Vec<NeededFile>, Lease)> = match FileKind::IN_MANIFESTS.iter().any(is_wanted)
    {
        true => parts.next().await?,
        false => is_first.then(|| (Vec::new(), manifests.env().lease())),
    };
    let Some((mut files, lease)) = part else { return Ok(None) };
    files.splice(..0, std::mem::take(&mut parts.reachable.metadata_files));
    let is_whole_table = manifests.scan.chosen_snapshot.is_none();
    files.retain(|file| {
        is_wanted(&file.kind) && (is_whole_table || parts.reachable.keeps.get(file.keep).in_chosen)
    });

    let (files, mut sizes) = (Arc::new(files), Vec::new());
    if manifests.scan.wants(&OF_THE_STORE) {
        sizes = stored_sizes(&manifests, &files).await?;
    }
    let Reachable { refs, keeps, .. } = &parts.reachable;
    let (ref_names, keeps): (Arc<[String]>, _) =
        (refs.iter().map(|it| it.name.clone()).collect(), keeps.by_id());
    let rows = Arc::unwrap_or_clone(files).into_iter().enumerate().map(move |(at, file)| {
        let _counted = &lease;
        Ok(Row {
            keep: keeps(file.keep),
            file,
            ref_names: Arc::clone(&ref_names),
            stored_bytes: sizes.get(at).copied().flatten(),
        })
    });
    Ok(Some(futures::stream::iter(rows).boxed()))
}
