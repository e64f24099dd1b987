//! A location, in any spelling, to an object store and a path in it.

#[cfg(feature = "s3")]
pub(crate) mod aws;
#[cfg(feature = "azure")]
mod azure;
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
mod cloud;
mod gate;
#[cfg(feature = "gcs")]
mod gcs;
mod location;
mod object;
mod properties;
mod stores;

pub(crate) use gate::Gate;
pub(crate) use location::{Location, file_name};
pub(crate) use object::{Body, Object, Part, Stamp};
pub(crate) use properties::Properties;
pub use properties::is_secret_key;
pub(crate) use stores::{Storage, StoreId, Stores};
