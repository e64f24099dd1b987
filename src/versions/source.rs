//! What names a table.

use std::fmt;

use crate::error::{Error, Result};
use crate::storage::{Location, Properties};

#[derive(Debug, Clone)]
pub(crate) enum Source {
    /// A folder or a metadata file, with storage properties.
    Location(Location, Properties),
    Named {
        catalog: String,
        namespace: Vec<String>,
        name: String,
    },
}

impl Source {
    /// The table at a location that a person typed.
    pub(crate) fn at(location: &str, properties: Properties) -> Result<Self> {
        Ok(Self::Location(Location::parse_typed(location).map_err(Error::config)?, properties))
    }

    /// A table of a catalog. `namespace` has its levels joined by dots.
    pub(crate) fn named(catalog: &str, namespace: &str, name: &str) -> Self {
        let namespace =
            namespace.split('.').filter(|_| !namespace.is_empty()).map(str::to_owned).collect();
        Self::Named { catalog: catalog.into(), namespace, name: name.into() }
    }

    /// Equal for two scans of one table. Properties can send one path to another server.
    pub(crate) fn key(&self) -> (String, Properties) {
        match self {
            Self::Location(location, properties) => (location.canonical(), properties.clone()),
            Self::Named { .. } => (self.name_parts().join("\u{1f}"), Properties::default()),
        }
    }

    pub(crate) fn catalog(&self) -> Option<&str> {
        match self {
            Self::Location(..) => None,
            Self::Named { catalog, .. } => Some(catalog),
        }
    }

    /// The catalog, each level of the namespace and the name; nothing for a location.
    pub(crate) fn name_parts(&self) -> Vec<&str> {
        match self {
            Self::Location(..) => Vec::new(),
            Self::Named { catalog, namespace, name } => {
                [catalog].into_iter().chain(namespace).chain([name]).map(String::as_str).collect()
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Location(location, _) => location.fmt(f),
            Self::Named { .. } => f.write_str(&self.name_parts().join(".")),
        }
    }
}
