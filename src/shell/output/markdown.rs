//! A table in GitHub's Markdown, whose cells cannot become markup.

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::config::FormatOptions;
use datafusion::error::Result;

use super::cells::Style;
use crate::shell::text::printable;

pub fn render(batch: &RecordBatch, with_header: bool, values: &FormatOptions) -> Result<String> {
    let batch = Style { values: values.try_into()?, nested_as_json: false, finish: &escape }
        .batch(batch)?;
    let line = |cells: Vec<&str>| format!("| {} |\n", cells.join(" | "));
    let mut text = String::new();
    if with_header {
        text +=
            &line(batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect());
        text += &line(vec!["---"; batch.num_columns()]);
    }
    for row in 0..batch.num_rows() {
        let cells = batch.columns().iter().map(|column| match column.is_null(row) {
            true => values.null.as_str(),
            false => column.as_string::<i32>().value(row),
        });
        text += &line(cells.collect());
    }
    Ok(text)
}

fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text, &[]).chars().collect();
    let is_alphanumeric =
        |at: Option<usize>| at.and_then(|at| chars.get(at)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        // An underscore inside a word means nothing, and names are full of them.
        let is_emphasis =
            c == '_' && !(is_alphanumeric(at.checked_sub(1)) && is_alphanumeric(Some(at + 1)));
        if is_emphasis || "\\|`*[<&~$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
