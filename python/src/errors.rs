//! Turns an error into one of the classes of `_errors.py`.

use datafusion::error::DataFusionError;
use datafusion_iceberg_history::Error;
use pyo3::prelude::*;

use crate::runtime::is_orphaned;

/// The name of the error's kind, and its text.
pub fn describe(error: &DataFusionError) -> (String, String) {
    let mut causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return (format!("{:?}", ours.kind()), ours.to_string());
    }
    let (kind, text) = match error.find_root() {
        DataFusionError::Execution(text) if is_orphaned() => ("Fork", text.clone()),
        DataFusionError::Execution(text) | DataFusionError::Plan(text) => ("Query", text.clone()),
        DataFusionError::Configuration(text) => ("Configuration", text.clone()),
        DataFusionError::ResourcesExhausted(_) => ("Limit", error.strip_backtrace()),
        _ => ("Query", error.strip_backtrace()),
    };
    (kind.to_owned(), text)
}

pub fn raised(error: impl Into<DataFusionError>) -> PyErr {
    let described = describe(&error.into());
    Python::attach(|py| {
        let errors = py.import("iceberg_history._errors");
        match errors.and_then(|errors| errors.call_method1("of_kind", described)) {
            Ok(exception) => PyErr::from_value(exception),
            Err(failure) => failure,
        }
    })
}
