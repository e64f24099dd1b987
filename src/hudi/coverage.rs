//! Whether an instant that no snapshot names has reached Iceberg all the same.

use super::instants::{Instant, comparable, writes_data};
use super::xtable::{Generation, IcebergSide, Named, Recorded, Sync};

pub(super) enum Coverage<'a> {
    /// Hudi's own format, synced out of band. Each list has its latest sync first.
    Syncs { early: Vec<&'a Sync>, others: Vec<&'a Sync> },
    /// The `ICEBERG` format, with the instant of the oldest retained snapshot.
    Expired(Option<&'a Named>),
}

impl<'a> Coverage<'a> {
    pub(super) fn new(iceberg: &'a IcebergSide, iceberg_decides: bool) -> Self {
        if iceberg_decides {
            let mut ancestors = iceberg.snapshots.iter().filter(|snapshot| snapshot.is_ancestor);
            return Self::Expired(ancestors.find_map(Recorded::sync).map(|sync| &sync.named));
        }
        let mut syncs: Vec<&Sync> = iceberg.syncs().collect();
        syncs.sort_by(|a, b| b.last.cmp(&a.last));
        let (early, others) =
            syncs.into_iter().partition(|sync| sync.generation == Generation::Early);
        Self::Syncs { early, others }
    }

    pub(super) fn covers(&self, instant: &Instant) -> bool {
        let Instant { requested, completion, .. } = instant;
        match (self, completion) {
            (Self::Syncs { early, others }, _) => {
                let by_completion = completion.as_ref().filter(|_| writes_data(instant.action));
                includes(early, by_completion.unwrap_or(requested), requested)
                    || includes(others, requested, requested)
            }
            // It must precede the oldest retained snapshot on both clocks: one that completed earlier
            // but was requested later never had a snapshot.
            (
                Self::Expired(Some(Named {
                    requested: Some(first), completion: Some(done), ..
                })),
                Some(completed),
            ) => requested <= first && completed < done,
            _ => false,
        }
    }
}

/// Whether one of the syncs had taken in the instant with this `time`. It passes over only those that
/// list the instant as pending.
fn includes(latest_first: &[&Sync], time: &str, requested: &str) -> bool {
    let (time, requested) = (comparable(time), comparable(requested));
    latest_first
        .iter()
        .take_while(|sync| time <= sync.last)
        .any(|sync| !sync.pending.contains(&requested))
}
