//! What a catalog grants for one table's files: credentials that expire, or its own signature.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::location::Location;
use super::properties::Properties;
use crate::error::Result;

/// A denial that is for good must not make each request ask the catalog again.
const LEAST_AGE: Duration = Duration::from_secs(1);

/// A request's address and headers, before or after signing.
#[derive(serde::Deserialize)]
#[cfg_attr(not(any(feature = "s3", feature = "rest")), expect(dead_code))]
pub(crate) struct ToSign {
    pub(crate) uri: String,
    pub(crate) headers: BTreeMap<String, Vec<String>>,
}

/// The catalog of one table.
#[async_trait]
pub(crate) trait Vendor: std::fmt::Debug + Send + Sync {
    /// What takes the place of `old`.
    async fn renew(&self, old: &Grant) -> Result<Grant>;

    /// Tells its signatures from those of any other table or user, if it offers to sign S3 requests.
    fn signer_id(&self) -> Option<String>;

    /// `None` if it turns out to have no signer.
    #[cfg_attr(not(feature = "s3"), expect(dead_code))]
    async fn sign(&self, method: &str, region: &str, request: ToSign) -> Result<Option<ToSign>>;
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Grant {
    pub(crate) properties: Properties,
    /// Credentials by the prefix under which they hold.
    pub(crate) scoped: Vec<(String, Properties)>,
}

impl Grant {
    /// The properties that a store for `location` is built from.
    pub(super) fn for_store_at(&self, location: &Location) -> Properties {
        let mut spellings = vec![location.to_string(), location.canonical()];
        if let Some((container, host)) = location.authority.split_once('@') {
            // OneLake scopes credentials by https:// URL, and gives locations as abfss://.
            spellings.push(format!("https://{host}/{container}/{}", location.key));
        }
        let covers = |prefix: &str| {
            spellings.iter().any(|spelling| format!("{spelling}/").starts_with(prefix))
        };
        let scoped = self
            .scoped
            .iter()
            .filter(|(prefix, _)| covers(prefix))
            .max_by_key(|(prefix, _)| prefix.len());
        let prefixes = ["s3.", "client.", "gcs.", "adls.", "hdfs.", "rest.signing-region"];
        let for_stores = self
            .properties
            .iter()
            .filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)));
        for_stores
            .collect::<Properties>()
            .with(scoped.map_or(&Properties::default(), |(_, credentials)| credentials))
    }

    /// How long the first of its credentials to expire has left.
    fn lifetime(&self) -> Option<Duration> {
        let all = self
            .scoped
            .iter()
            .map(|(_, credentials)| credentials)
            .chain([&self.properties])
            .flat_map(Properties::iter);
        let ends = all
            .filter(|(key, _)| key.contains("token-expires-at"))
            .filter_map(|(_, ms)| ms.parse::<i64>().ok());
        let left =
            |ms: i64| u64::try_from(ms.saturating_sub(chrono::Utc::now().timestamp_millis())).ok();
        ends.filter_map(left).min().map(Duration::from_millis)
    }
}

/// A table's grant, which is renewed when it is due or a store rejects it.
#[derive(Debug)]
pub(super) struct Renewing {
    pub(super) vendor: Option<Arc<dyn Vendor>>,
    /// The grant, and when to renew it.
    held: Mutex<(Arc<Grant>, Option<Instant>)>,
    /// When the catalog was last asked. It is locked while that goes on.
    asked_at: tokio::sync::Mutex<Option<Instant>>,
}

fn with_due_time(grant: Grant) -> (Arc<Grant>, Option<Instant>) {
    let due =
        grant.lifetime().and_then(|lifetime| Instant::now().checked_add(lifetime.mul_f64(0.9)));
    (Arc::new(grant), due)
}

impl Renewing {
    pub(super) fn new(grant: Grant, vendor: Option<Arc<dyn Vendor>>) -> Arc<Self> {
        Arc::new(Self {
            vendor,
            held: Mutex::new(with_due_time(grant)),
            asked_at: Default::default(),
        })
    }

    pub(super) fn latest(&self) -> Arc<Grant> {
        Arc::clone(&self.held.lock().0)
    }

    pub(super) async fn fresh(&self) -> Arc<Grant> {
        let (grant, due) = self.held.lock().clone();
        if due.is_some_and(|due| Instant::now() >= due) {
            self.replace(&grant).await;
        }
        self.latest()
    }

    /// Returns whether there now is another grant than `old`. If the catalog fails, the old one stays,
    /// and the store's refusal of it is the query's error.
    pub(super) async fn replace(&self, old: &Arc<Grant>) -> bool {
        let Some(vendor) = &self.vendor else { return false };
        let mut asked_at = self.asked_at.lock().await;
        if Arc::ptr_eq(&self.latest(), old) && asked_at.is_none_or(|at| at.elapsed() >= LEAST_AGE) {
            match vendor.renew(old).await {
                Ok(grant) if grant != **old => *self.held.lock() = with_due_time(grant),
                _ => {}
            }
            *asked_at = Some(Instant::now());
        }
        !Arc::ptr_eq(&self.latest(), old)
    }
}
