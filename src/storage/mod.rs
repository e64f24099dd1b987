//! A location, in any spelling, to an object store and a path in it.

mod access;
#[cfg(feature = "s3")]
pub(crate) mod aws;
#[cfg(feature = "azure")]
mod azure;
mod clients;
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
mod cloud;
#[cfg(feature = "gcs")]
mod gcs;
mod location;
mod object;
mod policy;
mod properties;
mod requests;
mod stores;

pub(crate) use access::StoreId;
pub(crate) use clients::Clients;
pub(crate) use location::{Location, file_name};
pub(crate) use object::{Body, Object, ObjectVersion, Part};
pub use policy::AccessPolicy;
pub(crate) use properties::Properties;
pub use properties::is_secret_key;
pub(crate) use requests::Requests;
pub(crate) use stores::{Storage, Stores};
