//! Skips what a query's filters exclude, by evaluating them on what is known before any file is
//! read: a catalog's names, a table's log, the list of kinds.
//!
//! This only prunes. The scan applies every filter again to the rows that it makes, so a filter that
//! cannot be decided early is never lost, and fails only on a value that is in a row.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{
    SortColumn, SortOptions, filter_record_batch, lexsort_to_indices,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, lit};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;

use super::provider::HistoryTable;
use crate::tables::{Cell, Shape, Time};
use crate::versions::{Horizon, Selection, Version};

pub(super) const NAME_COLUMNS: [&str; 2] = ["namespace", "table_name"];

/// The point of a scan at which a filter can be decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Namespace,
    Table,
    Version,
    Kind,
}

impl Stage {
    pub(super) fn schema(self) -> SchemaRef {
        static SCHEMAS: LazyLock<[SchemaRef; 4]> = LazyLock::new(|| {
            let text = |name: &str| Field::new(name, DataType::Utf8, false);
            let log = vec![
                Field::new("position", DataType::Int64, false),
                Field::new("timestamp", Time::data_type(), false),
                text("file"),
            ];
            [vec![text(NAME_COLUMNS[0])], NAME_COLUMNS.map(text).into(), log, vec![text("kind")]]
                .map(|fields| Arc::new(Schema::new(fields)))
        });
        Arc::clone(&SCHEMAS[self as usize])
    }

    /// The first stage of this table's scans that has all of `columns`.
    pub(super) fn with_columns(columns: &[&str], provider: &HistoryTable) -> Option<Self> {
        let applies = |stage: &Self| match stage {
            Self::Namespace | Self::Table => !provider.leading_columns().is_empty(),
            Self::Version => provider.table.shape != Shape::Current,
            Self::Kind => !provider.table.kinds.is_empty(),
        };
        let has_columns = |stage: &Self| {
            !columns.is_empty()
                && columns.iter().all(|name| stage.schema().column_with_name(name).is_some())
        };
        [Self::Namespace, Self::Table, Self::Version, Self::Kind]
            .into_iter()
            .filter(applies)
            .find(has_columns)
    }

    pub(super) fn of_logical(filter: &Expr, provider: &HistoryTable) -> Option<Self> {
        let needs_more = |node: &Expr| match node {
            Expr::ScalarFunction(call) => Ok(call.func.as_async().is_some()),
            Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::Exists(_)
            | Expr::SetComparison(_) => Ok(true),
            other => Ok(matches!(
                other,
                Expr::OuterReferenceColumn(..) | Expr::Placeholder(_) | Expr::ScalarVariable(..)
            )),
        };
        if filter.is_volatile() || filter.exists(needs_more).unwrap_or(true) {
            return None;
        }
        Self::with_columns(
            &filter.column_refs().iter().map(|column| column.name()).collect::<Vec<_>>(),
            provider,
        )
    }
}

/// DataFusion shows a time as a count of microseconds.
fn readable(filter: &Expr) -> Result<String> {
    let spell_out = |node: Expr| match node {
        Expr::Literal(time @ ScalarValue::TimestampMicrosecond(..), _) => {
            Ok(Transformed::yes(lit(time.cast_to(&DataType::Utf8).unwrap_or(time))))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(filter.clone().transform(spell_out)?.data.human_display().to_string())
}

/// The first `count` versions in some order.
#[derive(Debug, Clone)]
pub(super) struct Top {
    /// Columns of [`Stage::Version`].
    pub(super) order: Vec<(String, SortOptions)>,
    pub(super) count: usize,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Pushdown {
    /// Each over its stage's schema.
    pub(super) filters: Vec<(Stage, Arc<dyn PhysicalExpr>)>,
    /// The filters as `EXPLAIN` shows them.
    pub(super) shown: Vec<String>,
    pub(super) limit: Option<usize>,
    pub(super) top: Option<Top>,
    /// A filter is a constant other than true.
    pub(super) keeps_nothing: bool,
    /// A filter belongs to no stage, so nothing tells early how many rows will pass.
    pub(super) has_row_filter: bool,
}

impl Pushdown {
    pub(super) fn new(
        provider: &HistoryTable,
        state: &dyn Session,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Self> {
        let mut pushdown = Self {
            limit: limit.filter(|_| provider.table.shape == Shape::Versions),
            ..Self::default()
        };
        for filter in filters {
            let filter = unnormalize_col(filter.clone());
            pushdown.shown.push(readable(&filter)?);
            let Some(stage) = Stage::of_logical(&filter, provider) else {
                // The optimizer can fold an accepted filter to a constant.
                pushdown.keeps_nothing |=
                    matches!(&filter, Expr::Literal(value, _) if *value != ScalarValue::from(true));
                pushdown.has_row_filter = true;
                pushdown.limit = None;
                continue;
            };
            pushdown.filters.push((
                stage,
                state.create_physical_expr(filter, &DFSchema::try_from(stage.schema())?)?,
            ));
        }
        Ok(pushdown)
    }

    pub(super) fn at(&self, stage: Stage) -> impl Iterator<Item = &Arc<dyn PhysicalExpr>> {
        self.filters.iter().filter(move |(at, _)| *at == stage).map(|(_, filter)| filter)
    }

    /// Whether each row of `batch` may pass the stage's filters.
    fn mask(&self, stage: Stage, batch: &RecordBatch) -> BooleanArray {
        let mut mask = BooleanBuffer::new_set(batch.num_rows());
        for filter in self.at(stage) {
            mask = &mask & &may_pass(filter, batch);
        }
        BooleanArray::new(mask, None)
    }

    /// For each row of some columns of text, whether it may pass the stage's filters.
    pub(super) fn passes(&self, stage: Stage, columns: &[&[&str]]) -> Result<Vec<bool>> {
        let arrays =
            columns.iter().map(|values| Arc::new(StringArray::from(values.to_vec())) as ArrayRef);
        let mask = self.mask(stage, &RecordBatch::try_new(stage.schema(), arrays.collect())?);
        Ok(mask.iter().map(|passed| passed == Some(true)).collect())
    }

    fn select(&self, versions: &[Version]) -> Result<Vec<usize>> {
        let columns = vec![
            i64::array(versions.iter().map(|version| Some(version.position)))?,
            Time::array(versions.iter().map(|version| Some(Time(version.timestamp_ms))))?,
            <Arc<str>>::array(versions.iter().map(|version| Some(Arc::clone(&version.file))))?,
        ];
        let log = RecordBatch::try_new(Stage::Version.schema(), columns)?;
        let mask = self.mask(Stage::Version, &log);
        let passed = mask.iter().enumerate().filter(|(_, passed)| *passed == Some(true));
        let kept: Vec<usize> =
            passed.map(|(index, _)| index).take(self.limit.unwrap_or(usize::MAX)).collect();
        let Some(Top { order, count }) = &self.top else { return Ok(kept) };

        // Times step back and repeat, so the newest by time need not be the last. Position breaks ties.
        let log = filter_record_batch(&log, &mask)?.slice(0, kept.len());
        let tie_break = order.first().map(|(_, options)| ("position".to_owned(), *options));
        let column = |(name, options): &(String, SortOptions)| {
            Some(SortColumn {
                values: Arc::clone(log.column_by_name(name)?),
                options: Some(*options),
            })
        };
        let first = lexsort_to_indices(
            &order.iter().chain(&tie_break).filter_map(column).collect::<Vec<_>>(),
            Some(*count),
        )?;
        let mut kept: Vec<usize> = first.values().iter().map(|&row| kept[row as usize]).collect();
        kept.sort_unstable();
        Ok(kept)
    }
}

/// The rows for which `filter` is true, or fails. A namespace may have no tables and a version no
/// changes, so a failure here must not fail the query.
fn may_pass(filter: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> BooleanBuffer {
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

impl Selection for Pushdown {
    fn keep(&self, versions: &[Version]) -> crate::error::Result<Vec<usize>> {
        Ok(self.select(versions)?)
    }

    fn horizon(&self) -> Horizon {
        let bound = |column: &str| {
            self.at(Stage::Version)
                .filter_map(|filter| super::horizon::lower_bound(filter, column))
                .max()
        };
        Horizon { timestamp_ms: bound("timestamp"), position: bound("position") }
    }

    fn reaches_before(&self, oldest: &Version, kept: usize) -> bool {
        let is_on_time =
            |filter| collect_columns(filter).iter().any(|column| column.name() == "timestamp");
        let has_the_newest = |top: &Top| {
            let is_newest_first =
                |(name, order): &(String, SortOptions)| name != "file" && order.descending;
            top.count == kept && top.order.first().is_some_and(is_newest_first)
        };
        let Horizon { timestamp_ms, position } = self.horizon();
        self.at(Stage::Version).any(is_on_time)
            && timestamp_ms < Some(oldest.timestamp_ms)
            && position < Some(oldest.position)
            && !self.top.as_ref().is_some_and(has_the_newest)
    }

    fn is_limited(&self) -> bool {
        self.limit.is_some() || self.top.is_some()
    }
}
