//! The distinct data and delete files of all snapshots, each with the reasons of all its manifests.
//!
//! If their paths do not fit in memory they come in parts. A part is a range of the paths' hashes,
//! and each one reads the manifests again.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt};

use super::files::Files;
use super::keep::KeepId;
use super::reachable::{FileKind, NeededFile, Reachable};
use super::scan::Listed;
use crate::error::Result;
use crate::manifest::EntryFields;
use crate::metadata::TextMap;
use crate::runtime::Lease;

/// The most that a part holds, or half of the memory pool if that is less.
const MAX_PART_BYTES: usize = 1 << 30;
/// A pool that cannot spare this is too small to go on in.
const MIN_PART_BYTES: usize = 16 << 10;
/// A file's place in the index and in a vector that grows by doubling, and its path's rounding.
const FILE_OVERHEAD: usize = size_of::<(u64, NeededFile)>() * 3 / 2 + 40;

pub(crate) struct Parts {
    pub(crate) reachable: Reachable,
    manifests: Vec<Listed>,
    keep_of_manifest: Arc<HashMap<Arc<str>, KeepId>>,
    with_partitions: bool,
    /// How many copies of each path the caller needs room for.
    copies: usize,
    /// The hashes that the next part should try to cover. `None` after the last part.
    next: Option<(u64, u64)>,
}

/// Files with the hashes of their paths, each path once.
#[derive(Default)]
struct Distinct {
    files: Vec<(u64, NeededFile)>,
    /// From a hash to an index in `files`. A path whose hash is taken has the next free one.
    index: HashMap<u64, u32>,
    size: usize,
}

impl Parts {
    pub(crate) fn new(reachable: Reachable, with_partitions: bool, copies: usize) -> Self {
        let keep = |(listed, at): &(Listed, usize)| {
            (Arc::clone(&listed.manifest.path), reachable.metadata_files[*at].keep)
        };
        Self {
            keep_of_manifest: Arc::new(reachable.manifests.iter().map(keep).collect()),
            manifests: reachable.manifests.iter().map(|(listed, _)| listed.clone()).collect(),
            reachable,
            with_partitions,
            copies,
            next: Some((0, u64::MAX)),
        }
    }

    /// The next part, with the lease on its memory. There is at least one.
    pub(crate) async fn next(&mut self) -> Result<Option<(Vec<NeededFile>, Lease)>> {
        let Some((first, last)) = self.next else { return Ok(None) };
        let (scan, last) = (Arc::clone(&self.reachable.scan), Arc::new(AtomicU64::new(last)));
        let mut room =
            scan.env().memory_limit.map_or(MAX_PART_BYTES, |pool| MAX_PART_BYTES.min(pool / 2));
        let (keeps, with_partitions, shrinking_last) =
            (Arc::clone(&self.keep_of_manifest), self.with_partitions, Arc::clone(&last));
        let mut fields = EntryFields::PATH | EntryFields::CONTENT | EntryFields::SIZE;
        fields.set(EntryFields::PARTITION, with_partitions);
        scan.env().metrics.manifests_listed.add(self.manifests.len());
        let manifests = futures::stream::iter(self.manifests.clone()).map(Ok).boxed();
        let mut pieces = scan.read(manifests, fields, move |files| {
            let range = first..=shrinking_last.load(Relaxed);
            let live =
                live_files(files, keeps[&files.listed.manifest.path], with_partitions, |hash| {
                    range.contains(&hash)
                })?;
            let size =
                live.iter().map(|(_, file)| file.path.len() + size_of::<(u64, NeededFile)>()).sum();
            Ok((live, size))
        });

        let (mut part, lease) = (Distinct::default(), scan.env().lease());
        while let Some(live) = pieces.try_next().await? {
            let mut end = last.load(Relaxed);
            live.into_iter()
                .filter(|(hash, _)| *hash <= end)
                .for_each(|file| self.add(&mut part, file));
            loop {
                match part.size > room && end > first {
                    true => end = first + (end - first) / 2,
                    false => match lease.grow_when_possible(part.size).await {
                        Err(error)
                            if error.is_out_of_memory() && room > MIN_PART_BYTES && end > first =>
                        {
                            room = part.size / 2;
                            continue;
                        }
                        outcome => break outcome?,
                    },
                }
                last.store(end, Relaxed);
                let kept =
                    std::mem::take(&mut part).files.into_iter().filter(|(hash, _)| *hash <= end);
                kept.for_each(|file| self.add(&mut part, file));
            }
        }
        // Hashes spread evenly, so this part tells how wide the next can be.
        let end = last.load(Relaxed);
        let width = (end - first) as f64 * (0.9 * room as f64 / part.size.max(1) as f64).min(4.0);
        self.next = end.checked_add(1).map(|start| (start, start.saturating_add(width as u64)));
        Ok(Some((part.files.into_iter().map(|(_, file)| file).collect(), lease)))
    }

    fn add(&mut self, part: &mut Distinct, (hash, file): (u64, NeededFile)) {
        let mut slot = hash;
        loop {
            let at = *part.index.entry(slot).or_insert(part.files.len() as u32) as usize;
            match part.files.get_mut(at) {
                Some((_, known)) if known.path == file.path => {
                    known.keep = self.reachable.keeps.union(known.keep, file.keep);
                    // A Puffin file can hold the deletion vectors of several partitions.
                    known.partition.take_if(|known| Some(&*known) != file.partition.as_ref());
                    return;
                }
                Some(_) => slot = slot.wrapping_add(1),
                None => {
                    // Neighbours share a partition, and the first of them counts it.
                    let last = part.files.last().and_then(|(_, last)| last.partition.as_ref());
                    let is_new = |partition: &&Arc<TextMap>| {
                        last.is_none_or(|last| !Arc::ptr_eq(last, partition))
                    };
                    part.size += file
                        .partition
                        .as_ref()
                        .filter(is_new)
                        .map_or(0, |map| 600 + 64 * map.len());
                    part.size += self.copies * (file.path.len() + FILE_OVERHEAD);
                    return part.files.push((hash, file));
                }
            }
        }
    }
}

fn live_files(
    files: &Files,
    keep: KeepId,
    with_partitions: bool,
    is_in_part: impl Fn(u64) -> bool,
) -> Result<Vec<(u64, NeededFile)>> {
    let (partitions, of_row) =
        if with_partitions { files.partitions()? } else { Default::default() };
    let keys = &files.shape.partition_keys;
    let partitions: Vec<Arc<TextMap>> = partitions
        .into_iter()
        .map(|values| Arc::new(keys.iter().cloned().zip(values).collect()))
        .collect();
    let mut live = Vec::new();
    for row in (0..files.len()).filter(|row| files.is_live(*row)) {
        let (path, mut hasher) = (files.path(row)?, DefaultHasher::new());
        path.hash(&mut hasher);
        if is_in_part(hasher.finish()) {
            let file = NeededFile {
                path: path.into(),
                kind: FileKind::IN_MANIFESTS[files.content(row)?],
                size: files.number(EntryFields::SIZE, row),
                partition: of_row.get(row).map(|at| Arc::clone(&partitions[*at])),
                keep,
            };
            live.push((hasher.finish(), file));
        }
    }
    Ok(live)
}
