//! The integration tests, in one binary because each one takes long to link.
//! Tables that a test builds are constructed; `java`, `corpus` and parts of `hudi` read real ones.

mod all_tables;
mod columns;
mod commits;
mod corpus;
mod corpus_manifests;
mod differential;
mod embedding;
mod faults;
mod folders;
mod glue;
mod histories;
mod hive;
mod host;
mod hudi;
mod identity;
mod java;
mod layout;
mod limits;
mod lost_tables;
mod manifest_filters;
mod manifests;
mod odd_files;
mod orphans;
mod past;
mod policy;
mod reachability;
mod read_ahead;
mod reads;
mod released;
mod rest;
mod shell;
mod spark;
mod support;
mod truncation;
mod walk;
