//! A query's rows, as typed values by column name.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use datafusion::common::ScalarValue;

#[derive(Clone)]
pub struct Row {
    batch: Arc<RecordBatch>,
    index: usize,
}

pub fn rows_of(batch: RecordBatch) -> impl Iterator<Item = Row> {
    let batch = Arc::new(batch);
    (0..batch.num_rows()).map(move |index| Row { batch: Arc::clone(&batch), index })
}

impl Row {
    /// `None` where the value is NULL.
    fn column(&self, name: &str) -> Option<&dyn Array> {
        debug_assert!(self.batch.column_by_name(name).is_some(), "no column {name}");
        self.batch
            .column_by_name(name)
            .filter(|column| column.is_valid(self.index))
            .map(AsRef::as_ref)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        let column = self.column(name)?;
        let plain = column.as_string_opt::<i32>().map(|texts| texts.value(self.index));
        plain.or_else(|| Some(column.as_string_view_opt()?.value(self.index)))
    }

    /// For a column that is never NULL.
    pub fn word(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        Some(self.column(name)?.as_primitive_opt::<Int64Type>()?.value(self.index))
    }

    /// Microseconds since the epoch.
    pub fn time(&self, name: &str) -> Option<i64> {
        Some(self.column(name)?.as_primitive_opt::<TimestampMicrosecondType>()?.value(self.index))
    }

    pub fn is(&self, name: &str) -> bool {
        self.column(name)
            .and_then(|column| column.as_boolean_opt())
            .is_some_and(|flags| flags.value(self.index))
    }

    /// The entries of a map of texts.
    pub fn entries(&self, name: &str) -> Vec<(String, Option<String>)> {
        let Some(map) = self.column(name).and_then(|column| column.as_map_opt()) else {
            return Vec::new();
        };
        let entries = map.value(self.index);
        let text = |column: usize, at: usize| {
            ScalarValue::try_from_array(entries.column(column), at)
                .ok()?
                .try_as_str()?
                .map(str::to_owned)
        };
        (0..entries.len()).map(|at| (text(0, at).unwrap_or_default(), text(1, at))).collect()
    }
}
