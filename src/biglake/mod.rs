//! The conditions under which Google's BigLake lets BigQuery write to a table, and maintains it.

mod facts;
mod layout;
mod rules;
mod spark;

pub(crate) use facts::{
    DML, FIELDS, Facts, Finding, MANAGEMENT, Origin, Past, Rule, blocking_refs, opted_in,
};
pub(crate) use rules::RULES;
