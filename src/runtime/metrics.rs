//! The counts that `EXPLAIN ANALYZE` shows.

use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType,
};

#[derive(Debug, Clone, Default)]
pub(crate) struct Metrics {
    pub(crate) versions_listed: Count,
    /// Listed, and excluded by a filter or a limit.
    pub(crate) versions_skipped: Count,
    /// Their content was used, from whichever source.
    pub(crate) versions_read: Count,
    pub(crate) versions_missing: Count,
    pub(crate) manifest_lists_read: Count,
    /// Each counts once, however many snapshots list it.
    pub(crate) manifests_listed: Count,
    /// Listed, and excluded by a filter or answered by the list.
    pub(crate) manifests_skipped: Count,
    /// Their content was used, from whichever source.
    pub(crate) manifests_read: Count,
    pub(crate) cache_hits: Count,
    pub(crate) bytes_fetched: Count,
}

impl Metrics {
    /// A scan shows the counts of manifests, or those of versions.
    pub(crate) fn new(set: &ExecutionPlanMetricsSet, partition: usize, of_manifests: bool) -> Self {
        let count = |name: &'static str, is_shown: bool| match is_shown {
            true => MetricBuilder::new(set).with_type(MetricType::Summary).counter(name, partition),
            false => Count::new(),
        };
        Self {
            versions_listed: count("versions_listed", !of_manifests),
            versions_skipped: count("versions_skipped", !of_manifests),
            versions_read: count("versions_read", !of_manifests),
            versions_missing: count("versions_missing", !of_manifests),
            manifest_lists_read: count("manifest_lists_read", of_manifests),
            manifests_listed: count("manifests_listed", of_manifests),
            manifests_skipped: count("manifests_skipped", of_manifests),
            manifests_read: count("manifests_read", of_manifests),
            cache_hits: count("cache_hits", true),
            bytes_fetched: count("bytes_fetched", true),
        }
    }
}
