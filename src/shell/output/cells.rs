//! Turns values into text that stays text, in a terminal and in a spreadsheet.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;

use crate::shell::text::inert_json;

/// Puts an apostrophe before what a spreadsheet would run as a formula.
pub fn guarded(text: Cow<'_, str>) -> Cow<'_, str> {
    let is_number =
        || text.ends_with(|c: char| c.is_ascii_digit() || c == '.') && text.parse::<f64>().is_ok();
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number() { format!("'{text}").into() } else { text }
}

/// How the cells of a batch become text.
pub struct Style<'a> {
    pub values: FormatOptions<'a>,
    pub nested_as_json: bool,
    /// Applied to names, and to every value that can hold text from outside.
    pub finish: &'a dyn Fn(&str) -> String,
}

impl Style<'_> {
    pub fn schema(&self, schema: &Schema) -> Arc<Schema> {
        let fields = schema
            .fields()
            .iter()
            .map(|field| Field::new((self.finish)(field.name()), DataType::Utf8, true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    pub fn batch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns =
            batch.columns().iter().map(|column| self.column(column)).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(self.schema(&batch.schema()), columns)?)
    }

    fn column(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let column =
            &if self.nested_as_json { with_text_keys(column)? } else { Arc::clone(column) };
        let field = Arc::new(Field::new("", column.data_type().clone(), true));
        let json_options = EncoderOptions::default().with_explicit_nulls(true);
        // A value that has no JSON form is shown as a table shows it.
        let mut json = (self.nested_as_json && column.data_type().is_nested())
            .then(|| make_encoder(&field, column, &json_options).ok())
            .flatten();
        let plain = ArrayFormatter::try_new(column, &self.values)?;
        let is_safe = column.data_type().is_numeric() || column.data_type().is_temporal();
        let nulls = column.logical_nulls();
        let cell = |row: usize| -> Result<Option<String>> {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                return Ok(None);
            }
            let text = match &mut json {
                Some(encoder) => {
                    let mut bytes = Vec::new();
                    encoder.encode(row, &mut bytes);
                    inert_json(&bytes)
                }
                None => plain.value(row).try_to_string()?,
            };
            Ok(Some(if is_safe { text } else { (self.finish)(&text) }))
        };
        Ok(Arc::new((0..column.len()).map(cell).collect::<Result<StringArray>>()?))
    }
}

/// The column with every map's numeric keys as text, which is all that JSON allows.
pub fn with_text_keys(column: &ArrayRef) -> Result<ArrayRef> {
    fn in_field(field: &FieldRef) -> FieldRef {
        Arc::new(field.as_ref().clone().with_data_type(in_type(field.data_type())))
    }
    fn in_type(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(in_field).collect()),
            DataType::List(item) => DataType::List(in_field(item)),
            DataType::Map(entries, is_sorted) => {
                let DataType::Struct(pair) = entries.data_type() else { return data_type.clone() };
                let key = match pair[0].data_type().is_numeric() {
                    true => Arc::new(Field::new(pair[0].name(), DataType::Utf8, false)),
                    false => Arc::clone(&pair[0]),
                };
                let pair = DataType::Struct([key, in_field(&pair[1])].into());
                DataType::Map(Arc::new(entries.as_ref().clone().with_data_type(pair)), *is_sorted)
            }
            other => other.clone(),
        }
    }
    Ok(cast(column, &in_type(column.data_type()))?)
}
