//! One block for each row, for a result that is too wide for a table.

use console::{Alignment, measure_text_width, pad_str};
use datafusion::arrow::array::{Array, AsArray, RecordBatch};

/// `batches` hold text. Only the first `most` rows are shown.
pub fn render(batches: &[RecordBatch], most: usize, null: &str) -> String {
    let rows = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
    let mut text = String::new();
    for (number, (batch, row)) in (1..).zip(rows.take(most)) {
        let fields = batch.schema_ref().fields();
        let width = fields.iter().map(|field| measure_text_width(field.name())).max().unwrap_or(0);
        text += &format!("-[ row {number} ]{}\n", "-".repeat(width + 8));
        for (field, column) in fields.iter().zip(batch.columns()) {
            let value =
                if column.is_null(row) { null } else { column.as_string::<i32>().value(row) };
            let name = pad_str(field.name(), width, Alignment::Left, None);
            text += &format!("{name} | {}\n", value.replace('\n', &format!("\n{:width$} | ", "")));
        }
    }
    text
}
