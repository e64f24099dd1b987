//! Writes results to stdout, in datafusion-cli's formats.

use std::io::{ErrorKind, IsTerminal, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::json::{WriterBuilder, writer::LineDelimited};
use datafusion::config::FormatOptions;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use futures::TryStreamExt;

use crate::cells::{Style, guarded, inert_json, printable, with_text_keys};
use crate::notices::Notices;

/// A reader that has had enough, such as `head`, is no failure.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        outcome => Ok(outcome?),
    }
}

/// The same for datafusion-cli's commands, whose `println!` panics.
pub fn end_quietly_on_closed_pipe() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match panic.payload_as_str() {
        Some(message) if message.starts_with("failed printing to stdout: Broken pipe") => {
            std::process::exit(0)
        }
        _ => report(panic),
    }));
}

pub struct Printer<'a> {
    pub format: PrintFormat,
    /// For the table format only: the others are data, and must be whole.
    pub maxrows: MaxRows,
    pub raw_cells: bool,
    /// Line breaks in a table's cells are meant, as in a plan.
    pub keep_lines: bool,
    pub values: &'a FormatOptions,
    pub notices: &'a Notices,
}

pub struct Printed {
    pub rows: usize,
    pub shown: usize,
}

impl Printer<'_> {
    pub async fn print(&self, mut stream: SendableRecordBatchStream) -> Result<Printed> {
        let schema = stream.schema();
        let is_table = matches!(self.format, PrintFormat::Table | PrintFormat::Automatic);
        let most = match self.maxrows {
            MaxRows::Limited(most) if is_table => most,
            _ => usize::MAX,
        };
        let (mut rows, mut held) = (0, Vec::new());
        while let Some(batch) = stream.try_next().await? {
            if batch.num_rows() == 0 || schema.fields().is_empty() {
                continue;
            }
            if !is_table {
                self.emit(&self.data(&batch, rows == 0)?)?;
            } else if rows <= most {
                // One row too many makes the table end in dots.
                held.push(batch.slice(0, batch.num_rows().min((most - rows).saturating_add(1))));
            }
            rows += batch.num_rows();
        }
        if is_table {
            let finish = |text: &str| {
                printable(text, if self.keep_lines { &['\n'] } else { &[] }).into_owned()
            };
            let style =
                Style { values: self.values.try_into()?, nested_as_json: false, finish: &finish };
            let batches =
                held.iter().map(|batch| style.batch(batch)).collect::<Result<Vec<_>>>()?;
            let mut text = Vec::new();
            PrintFormat::Table.print_batches(
                &mut text,
                style.schema(&schema),
                &batches,
                self.maxrows,
                true,
                self.values,
            )?;
            self.emit(&text)?;
        } else if self.format == PrintFormat::Json && !schema.fields().is_empty() {
            self.emit(if rows == 0 { b"[]\n" } else { b"]\n" })?;
        }
        Ok(Printed { rows, shown: rows.min(most) })
    }

    fn emit(&self, bytes: &[u8]) -> Result<()> {
        self.notices.suspend(|| write(bytes))
    }

    /// One batch in a format that is written as rows arrive.
    fn data(&self, batch: &RecordBatch, is_first: bool) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let PrintFormat::Csv | PrintFormat::Tsv = self.format {
            let mode = (self.raw_cells, std::io::stdout().is_terminal());
            let finish = |text: &str| match mode {
                (false, _) => guarded(printable(text, &['\n', '\t'])).into_owned(),
                (true, true) => printable(text, &['\n', '\t']).into_owned(),
                (true, false) => text.to_owned(),
            };
            let batch = Style { values: Default::default(), nested_as_json: true, finish: &finish }
                .batch(batch)?;
            self.format.print_batches(
                &mut bytes,
                batch.schema(),
                &[batch],
                MaxRows::Unlimited,
                is_first,
                self.values,
            )?;
            return Ok(bytes);
        }
        let named = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns =
            named.map(|(field, column)| Ok((field.name(), with_text_keys(column)?, true)));
        let batch =
            &RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?;
        WriterBuilder::new()
            .with_explicit_nulls(true)
            .build::<_, LineDelimited>(&mut bytes)
            .write(batch)?;
        let lines = inert_json(&bytes);
        Ok(match self.format {
            PrintFormat::Json => format!(
                "{}{}",
                if is_first { "[" } else { "," },
                lines.trim_end().replace('\n', ",")
            )
            .into(),
            _ => lines.into(),
        })
    }
}
