//! Hudi's timeline, XTable's record of it in Iceberg snapshots, and how the two agree.

mod config;
mod contents;
mod coverage;
mod instants;
mod lookups;
mod reconcile;
mod report;
mod row;
mod table;
mod visibility;
mod xtable;

pub(crate) use instants::State;
pub(crate) use reconcile::Reconciler;
pub(crate) use row::Row;
pub(crate) use table::{Files, HudiTable};
pub(crate) use xtable::IcebergSide;
