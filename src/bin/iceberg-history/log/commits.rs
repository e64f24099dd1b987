//! The rows of `metadata_changes`, grouped by commit.

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Int64Type, TimestampMicrosecondType};

pub struct Commit {
    pub position: i64,
    pub time_us: i64,
    pub file: String,
    pub missing_before: i64,
    pub changes: Vec<Change>,
}

pub struct Change {
    pub kind: String,
    pub subject: String,
    pub change: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// Rows come in log order, so a commit's rows are together.
pub fn gather(batch: &RecordBatch, commits: &mut Vec<Commit>) {
    for row in 0..batch.num_rows() {
        let number = |column: usize| batch.column(column).as_primitive::<Int64Type>().value(row);
        let text = |column: usize| {
            Some(batch.column(column).as_string::<i32>())
                .filter(|texts| texts.is_valid(row))
                .map(|texts| texts.value(row).to_owned())
        };
        let word = |column: usize| text(column).unwrap_or_default();
        let change =
            Change { kind: word(4), subject: word(5), change: word(6), old: text(7), new: text(8) };
        match commits.last_mut() {
            Some(commit) if commit.position == number(0) => commit.changes.push(change),
            _ => {
                let time_us = batch.column(1).as_primitive::<TimestampMicrosecondType>().value(row);
                commits.push(Commit {
                    position: number(0),
                    time_us,
                    file: word(3),
                    missing_before: number(2),
                    changes: vec![change],
                });
            }
        }
    }
}
