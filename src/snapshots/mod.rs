//! A table's manifest lists and manifests, and what its snapshots keep alive.
//!
//! A [`ManifestScan`] reads lists, then entries, in three steps that all read ahead: `lists.rs` finds
//! the manifests, `pieces.rs` fetches them and cuts them into runs of blocks, and `entries.rs` decodes
//! those on all cores. [`Reachable`] works out which refs keep each manifest, and [`Parts`] carries
//! that over to files.

mod entries;
mod expiry;
mod fetch;
mod files;
mod keep;
mod lineage;
mod lists;
mod orphans;
mod parts;
mod pieces;
mod presence;
mod reachable;
mod scan;

pub(crate) use expiry::{Expiry, KeptApart};
pub(crate) use files::{Files, Partition};
pub(crate) use keep::Keep;
pub(crate) use orphans::{Orphan, find_orphans};
pub(crate) use parts::Parts;
pub(crate) use presence::stored_sizes;
pub(crate) use reachable::{FileKind, NeededFile, Reachable};
pub(crate) use scan::{Damage, Listed, ManifestScan, Snapshots};
