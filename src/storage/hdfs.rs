//! HDFS, set up by the cluster's own `core-site.xml` and `hdfs-site.xml`.

use std::sync::Arc;

use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::ObjectStore;

use super::location::Location;
use super::properties::Properties;
use crate::error::{Error, Result};

pub(super) fn store(location: &Location, properties: &Properties) -> Result<Arc<dyn ObjectStore>> {
    // With no host at all, the client takes `fs.defaultFS`.
    let authority = match (location.authority.as_str(), properties.get("hdfs.host")) {
        ("", Some(host)) if host != "default" => {
            let port =
                properties.get("hdfs.port").map(|port| format!(":{port}")).unwrap_or_default();
            format!("{}{port}", host.trim_start_matches("hdfs://").trim_end_matches('/'))
        }
        (authority, _) => authority.to_owned(),
    };
    match HdfsObjectStoreBuilder::new()
        .with_url(format!("{}://{authority}", location.scheme))
        .build()
    {
        Ok(store) => Ok(Arc::new(store)),
        Err(error) => Err(Error::config(format!(
            "cannot set up HDFS ({error}); point HADOOP_CONF_DIR at the cluster's core-site.xml and hdfs-site.xml"
        ))),
    }
}
