//! Ends a scan of changes once it has the rows for `ORDER BY position DESC LIMIT n`.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt};

use super::partition::Batches;
use super::scan_plan::ScanPlan;
use crate::tables::Role;

/// `batches` come newest first, and hold at most `batch_size` rows. They end with the version in which
/// the `wanted` rows have passed the filters, since later sort keys may prefer any row of it.
pub(super) fn until_enough(
    batches: Batches,
    plan: Arc<ScanPlan>,
    wanted: usize,
    batch_size: usize,
) -> Batches {
    let next =
        move |(mut batches, mut passed, mut enough_at): (Option<Batches>, usize, Option<i64>)| {
            let plan = Arc::clone(&plan);
            async move {
                let Some(rest) = &mut batches else { return Ok(None) };
                let Some(batch) = rest.try_next().await? else { return Ok(None) };
                let position = last_position(&plan, &batch);
                // If a filter fails, the consumer meets that error too.
                passed += plan.finish(batch.clone()).map_or(0, |rows| rows.num_rows());
                // A version's rows are all ready at once, so only a full batch can cut one in two.
                if passed >= wanted && (batch.num_rows() < batch_size || enough_at > position) {
                    batches = None;
                }
                enough_at = enough_at.or(position.filter(|_| passed >= wanted));
                Ok(Some((batch, (batches, passed, enough_at))))
            }
        };
    futures::stream::try_unfold((Some(batches), 0, None), next).boxed()
}

fn last_position(plan: &ScanPlan, batch: &RecordBatch) -> Option<i64> {
    let fields = batch.schema_ref().fields();
    let index = fields
        .iter()
        .position(|field| plan.relation.role_of(field.name()) == Some(Role::Position))?;
    batch.column(index).as_primitive_opt::<Int64Type>()?.values().last().copied()
}
