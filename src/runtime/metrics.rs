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
    pub(crate) cache_hits: Count,
    pub(crate) bytes_fetched: Count,
}

impl Metrics {
    pub(crate) fn new(set: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let count = |name: &'static str| {
            MetricBuilder::new(set).with_type(MetricType::Summary).counter(name, partition)
        };
        Self {
            versions_listed: count("versions_listed"),
            versions_skipped: count("versions_skipped"),
            versions_read: count("versions_read"),
            versions_missing: count("versions_missing"),
            cache_hits: count("cache_hits"),
            bytes_fetched: count("bytes_fetched"),
        }
    }
}
