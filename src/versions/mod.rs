//! Pins a table's current version, lists its log, and fetches versions in parallel.
//!
//! An [`Engine`] lasts as long as the session, a [`Statement`] as long as one physical plan, and a
//! [`Pin`] is one table as one statement sees it. A [`Scan`] is what a virtual table reads from.
//!
//! Every read runs in a spawned task that ends when its handle is dropped. So a read finishes, and
//! gives back its permits, whether or not its scan is being polled.

mod cache;
mod engine;
mod events;
mod fetch;
mod folder;
mod hint;
mod locate;
mod log;
mod metrics;
mod names;
mod newest;
mod offload;
mod pin;
mod reach;
mod read;
mod scan;
mod source;
mod steps;
mod truncation;
mod unlogged;
mod window;

pub(crate) use engine::{Engine, Options, Statement};
pub use events::Event;
pub(crate) use locate::Target;
pub(crate) use log::{Horizon, Version};
pub(crate) use metrics::Metrics;
pub(crate) use names::suggests_file;
pub(crate) use offload::off_runtime;
pub(crate) use pin::Current;
pub(crate) use scan::{Loaded, Needs, Request, Scan, Selection};
pub(crate) use source::Source;
pub(crate) use steps::Step;
pub(crate) use truncation::TruncatedTables;
