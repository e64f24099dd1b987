//! `ref_storage`: the data and delete files that expiry would keep for each ref.

use std::collections::HashMap;
use std::sync::Arc;

use super::declare::{Rows, Shape, Table, VirtualTable, all_at_once};
use crate::metadata::RefKind;
use crate::snapshots::{ManifestScan, Parts, Reachable};
use crate::versions::Scan;

#[derive(Debug, Clone, Copy, Default)]
struct Sum {
    files: i64,
    bytes: i64,
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

struct Row {
    name: String,
    kind: RefKind,
    snapshots: i64,
    all: Sum,
    not_in_current: Sum,
    exclusive: Sum,
}

pub(super) fn table() -> VirtualTable {
    let meaning =
        "For each ref, the data and delete files that expiry, run now, would keep for it.";
    Table::new("ref_storage", meaning, Shape::Manifests, rows)
        .of_current(Reachable::FIELDS)
        .column("name", "The ref's name.", |r| r.name.clone())
        .column("type", "`BRANCH` or `TAG`.", |r| r.kind.name())
        .column(
            "snapshots",
            "The snapshots that expiry keeps for it. 0 if it removes the ref itself.",
            |r| r.snapshots,
        )
        .column("files", "The files whose `kept_by` has it.", |r| r.all.files)
        .column("bytes", "Their size.", |r| r.all.bytes)
        .column(
            "files_not_in_current",
            "Those of them that `main`'s snapshot does not need.",
            |r| r.not_in_current.files,
        )
        .column("bytes_not_in_current", "Their size.", |r| r.not_in_current.bytes)
        .column("exclusive_files", "The files that no other ref keeps.", |r| r.exclusive.files)
        .column("exclusive_bytes", "Their size: what dropping the ref lets expiry free.", |r| {
            r.exclusive.bytes
        })
        .finish()
}

fn rows(scan: Arc<Scan>) -> Rows<Row> {
    all_at_once(async move {
        let mut parts = Parts::new(
            Reachable::read(ManifestScan::open(Arc::clone(&scan)).await?, true).await?,
            false,
            1,
        );
        let mut by_keep: HashMap<_, Sum> = HashMap::new();
        while let Some((files, _lease)) = parts.next().await? {
            let add_up = move || {
                for run in files.chunk_by(|a, b| a.keep == b.keep) {
                    let bytes =
                        run.iter().filter_map(|file| file.size).fold(0, i64::saturating_add);
                    by_keep
                        .entry(run[0].keep)
                        .or_default()
                        .add(Sum { files: run.len() as i64, bytes });
                }
                by_keep
            };
            by_keep = scan.env.compute(true, add_up).await?;
        }
        let Reachable { refs, keeps, .. } = parts.reachable;
        let [all, not_in_current, exclusive] = [Sum::default(); 3];
        let mut rows: Vec<Row> = (refs.into_iter())
            .map(|it| Row {
                name: it.name,
                kind: it.kind,
                snapshots: it.snapshots,
                all,
                not_in_current,
                exclusive,
            })
            .collect();
        for (keep, sum) in by_keep {
            let keep = keeps.get(keep);
            for at in &keep.refs {
                let row = &mut rows[*at as usize];
                row.all.add(sum);
                row.not_in_current.add(if keep.in_current { Sum::default() } else { sum });
                row.exclusive.add(if keep.refs.len() == 1 { sum } else { Sum::default() });
            }
        }
        Ok(rows)
    })
}
