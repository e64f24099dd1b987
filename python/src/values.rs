//! Arrow's values as Python's, so that `fetchall` needs no other package.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit, UInt64Type};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::errors::raised;

type Values<'py> = Vec<Bound<'py, PyAny>>;

fn cast(array: &dyn Array, to: DataType) -> PyResult<ArrayRef> {
    cast_with_options(array, &to, &CastOptions { safe: false, ..Default::default() })
        .map_err(raised)
}

fn each<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    values: impl IntoIterator<Item = Option<T>>,
) -> PyResult<Values<'py>> {
    values.into_iter().map(|value| value.into_bound_py_any(py)).collect()
}

/// Passes the values of `plain` through the function of `_values.py` that has this name.
fn converted<'py>(py: Python<'py>, plain: &dyn Array, function: &str) -> PyResult<Values<'py>> {
    let convert = py.import("iceberg_history._values")?.getattr(function)?;
    let one = |value: Bound<'py, PyAny>| {
        if value.is_none() { Ok(value) } else { convert.call1((value,)) }
    };
    of(py, plain)?.into_iter().map(one).collect()
}

fn of_rows<'py>(
    py: Python<'py>,
    array: &dyn Array,
    value: impl Fn(usize) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Values<'py>> {
    let one = |row| if array.is_null(row) { Ok(py.None().into_bound(py)) } else { value(row) };
    (0..array.len()).map(one).collect()
}

fn dict<'py>(
    py: Python<'py>,
    pairs: impl Iterator<Item = (impl IntoPyObject<'py>, impl IntoPyObject<'py>)>,
) -> PyResult<Bound<'py, PyAny>> {
    let dict = PyDict::new(py);
    pairs.into_iter().try_for_each(|(key, value)| dict.set_item(key, value))?;
    Ok(dict.into_any())
}

pub fn of<'py>(py: Python<'py>, array: &dyn Array) -> PyResult<Values<'py>> {
    use DataType::*;
    let micros = |of_type, function| converted(py, &cast(&cast(array, of_type)?, Int64)?, function);
    match array.data_type() {
        Null => each(py, vec![None::<bool>; array.len()]),
        Boolean => each(py, array.as_boolean()),
        UInt64 => each(py, array.as_primitive::<UInt64Type>()),
        kind if kind.is_integer() => each(py, cast(array, Int64)?.as_primitive::<Int64Type>()),
        kind if kind.is_floating() => each(py, cast(array, Float64)?.as_primitive::<Float64Type>()),
        kind if kind.is_decimal() => converted(py, &cast(array, Utf8)?, "Decimal"),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            each(py, cast(array, LargeBinary)?.as_binary::<i64>())
        }
        Date32 | Date64 => micros(Date32, "date_of"),
        Time32(_) | Time64(_) => micros(Time64(TimeUnit::Microsecond), "time_of"),
        Duration(_) => micros(Duration(TimeUnit::Microsecond), "duration_of"),
        Timestamp(_, zone) => micros(
            Timestamp(TimeUnit::Microsecond, zone.clone()),
            if zone.is_some() { "instant_of" } else { "datetime_of" },
        ),
        Dictionary(_, values) => of(py, &cast(array, (**values).clone())?),
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item) => {
            let lists = cast(array, LargeList(item.clone()))?;
            let lists = lists.as_list::<i64>();
            of_rows(py, lists, |row| Ok(PyList::new(py, of(py, &lists.value(row))?)?.into_any()))
        }
        Map(..) => of_rows(py, array, |row| {
            let entries = array.as_map().value(row);
            dict(py, of(py, entries.column(0))?.into_iter().zip(of(py, entries.column(1))?))
        }),
        Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(|column| of(py, column));
            let columns = columns.collect::<PyResult<Vec<_>>>()?;
            of_rows(py, array, |row| {
                dict(py, fields.iter().zip(&columns).map(|(field, all)| (field.name(), &all[row])))
            })
        }
        // Text, and what Python has no type for, such as an interval of months.
        _ => each(py, cast(array, LargeUtf8)?.as_string::<i64>()),
    }
}
