//! A table's manifest lists and manifests, and what its snapshots keep alive.
//!
//! A [`ManifestScan`] reads lists, then entries, in three steps that all read ahead: `lists.rs` finds
//! the manifests, `pieces.rs` fetches them and cuts them into runs of blocks, and `entries.rs` decodes
//! those on all cores.

mod entries;
mod expiry;
mod fetch;
mod files;
mod lineage;
mod lists;
mod pieces;
mod scan;

pub(crate) use expiry::{Expiry, KeptApart};
pub(crate) use files::{Files, Partition};
pub(crate) use scan::{Listed, ManifestScan, Snapshots};
