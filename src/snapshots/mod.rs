//! What a table's snapshots keep alive.

mod expiry;
mod lineage;

pub(crate) use expiry::{Expiry, KeptApart};
