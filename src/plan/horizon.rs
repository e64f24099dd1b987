//! Finds a lower bound on `timestamp` or `position` in a filter. It ends a walk through old logs, and
//! tells whether the filter reaches before known history. A bound that is not found costs only time,
//! and perhaps a needless warning.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, InListExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

/// The type of the column whose bound is sought.
#[derive(Clone, Copy)]
pub(super) enum Bounded {
    Integer,
    Time,
}

/// A value of the column with this index below which `filter` keeps no row. Times are in milliseconds.
pub(super) fn lower_bound(
    filter: &Arc<dyn PhysicalExpr>,
    column: usize,
    kind: Bounded,
) -> Option<i64> {
    if let Some(list) = filter.downcast_ref::<InListExpr>().filter(|list| !list.negated()) {
        return list.list().iter().map(|value| at_least(list.expr(), value, column, kind)).min()?;
    }
    let binary = filter.downcast_ref::<BinaryExpr>()?;
    let (left, right) = (binary.left(), binary.right());
    match binary.op() {
        Operator::And => lower_bound(left, column, kind).max(lower_bound(right, column, kind)),
        Operator::Or => {
            Some(lower_bound(left, column, kind)?.min(lower_bound(right, column, kind)?))
        }
        Operator::Gt | Operator::GtEq => at_least(left, right, column, kind),
        Operator::Lt | Operator::LtEq => at_least(right, left, column, kind),
        Operator::Eq => {
            at_least(left, right, column, kind).or_else(|| at_least(right, left, column, kind))
        }
        _ => None,
    }
}

/// The bound in `greater >= lesser`.
fn at_least(
    greater: &Arc<dyn PhysicalExpr>,
    lesser: &Arc<dyn PhysicalExpr>,
    column: usize,
    kind: Bounded,
) -> Option<i64> {
    // Truncating a time never makes it later.
    let uncast = greater.downcast_ref::<CastExpr>().map_or(greater, CastExpr::expr);
    let truncation =
        uncast.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "date_trunc");
    let uncast = truncation.and_then(|call| call.args().get(1)).unwrap_or(uncast);
    if uncast.downcast_ref::<Column>()?.index() != column || !collect_columns(lesser).is_empty() {
        return None;
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let value = match lesser
        .evaluate(
            &RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row)
                .ok()?,
        )
        .ok()?
    {
        ColumnarValue::Scalar(value) => value,
        ColumnarValue::Array(array) => ScalarValue::try_from_array(&array, 0).ok()?,
    };
    // The column is in UTC, so casting it to a date or to a time without a zone shifts nothing.
    let zone = match (kind, value.data_type()) {
        (Bounded::Integer, DataType::Int64) => return i64::try_from(value).ok(),
        (Bounded::Time, DataType::Timestamp(_, zone)) => zone,
        (Bounded::Time, DataType::Date32) => None,
        _ => return None,
    };
    match value.cast_to(&DataType::Timestamp(TimeUnit::Millisecond, zone)).ok()? {
        ScalarValue::TimestampMillisecond(ms, _) => ms,
        _ => None,
    }
}
