//! Evaluates a filter early, on values that may never be in a row.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;

/// A compiled filter finds these columns by their index.
pub(super) fn batch_of(columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?)
}

/// The rows for which `filter` is true, or fails. A namespace may have no tables and a version no
/// changes, so a failure here must not fail the query.
pub(super) fn may_pass(filter: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> BooleanBuffer {
    let rows = batch.num_rows();
    let passed = filter.evaluate(batch).and_then(|passed| passed.into_array(rows));
    match passed.as_ref().map(|passed| passed.as_boolean_opt()) {
        Ok(Some(passed)) => passed.iter().map(|passed| passed == Some(true)).collect(),
        Err(_) if rows > 1 => {
            (0..rows).map(|row| may_pass(filter, &batch.slice(row, 1)).value(0)).collect()
        }
        _ => BooleanBuffer::new_set(rows),
    }
}
