//! Hands a running query to another library, through Arrow's C stream interface.

use std::sync::Arc;
use std::thread::ThreadId;

use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::describe;
use crate::runtime::{self, ForkSafe, Task};
use crate::warnings::{IssueOnDrop, Warnings};

pub fn export(
    py: Python<'_>,
    reader: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    let stream = FFI_ArrowArrayStream::new(Box::new(reader));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

pub struct Reader {
    schema: SchemaRef,
    stream: ForkSafe<SendableRecordBatchStream>,
    /// The Python thread that asked for the stream. Any other may be one that the GIL's holder is
    /// waiting for.
    asker: ThreadId,
    /// Reading on after a failure fails again. It must not look like the end of the rows.
    failure: Option<String>,
    warnings: IssueOnDrop,
}

impl Reader {
    pub fn new(stream: SendableRecordBatchStream, warnings: Warnings) -> Self {
        Self {
            schema: stream.schema(),
            stream: ForkSafe::new(stream),
            asker: std::thread::current().id(),
            failure: None,
            warnings: IssueOnDrop(warnings),
        }
    }

    fn read(&mut self) -> Result<Option<RecordBatch>, String> {
        let text = |error| describe(&error).1;
        let Some(mut stream) = self.stream.take().map_err(text)? else { return Ok(None) };
        let work = async move { Ok(stream.try_next().await?.map(|batch| (batch, stream))) };
        let next = match std::thread::current().id() == self.asker {
            true => {
                Python::attach(|py| runtime::run(py, work).map_err(|error| passed_on(py, error)))?
            }
            false => Task::spawn(work).and_then(Task::wait).map_err(text)?,
        };
        let Some((batch, stream)) = next else {
            self.warnings.0.issue_soon();
            return Ok(None);
        };
        self.stream = ForkSafe::new(stream);
        Ok(Some(batch))
    }
}

/// The interface carries only an error's text. Ctrl-C is raised again, to reach the user's code.
#[allow(unsafe_code)]
fn passed_on(py: Python<'_>, error: PyErr) -> String {
    // This runs Python code, which would take the interrupt for itself.
    let text = error.to_string();
    if error.is_instance_of::<PyKeyboardInterrupt>(py) {
        // SAFETY: it only sets a flag, and may be called at any time.
        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
    }
    text
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.failure.clone().map_or_else(|| self.read(), Err);
        self.failure = next.as_ref().err().cloned();
        // Arrow panics on a NUL in the text.
        next.map_err(|text| ArrowError::ExternalError(text.replace('\0', "\\0").into())).transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}
