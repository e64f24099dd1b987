//! `iceberg_<table>('location')` for each virtual table, and `iceberg_property(properties, key)`.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, TableReference, exec_err, plan_err};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

use crate::catalog::not_attached;
use crate::metadata::{TextMap, property_in_effect};
use crate::open::{Source, Subject, suggests_file};
use crate::plan::{HistoryTable, Relation, SessionEnv};
use crate::storage::Properties;
use crate::tables::{Cell, TABLES, VirtualTable};

pub(super) fn table_functions() -> impl Iterator<Item = (String, Arc<dyn TableFunctionImpl>)> {
    TABLES
        .iter()
        .map(|table| (format!("iceberg_{}", table.name), Arc::new(TableFunction { table }) as _))
}

pub(super) fn iceberg_property() -> ScalarUDF {
    ScalarUDF::new_from_impl(IcebergProperty(Signature::user_defined(Volatility::Immutable)))
}

/// The table that `text` means: a location, or `catalog.namespace.table`. With `may_look`, a path that
/// does not exist is taken for a catalog that is not attached, which makes the better error.
pub(super) fn source_of(
    text: &str,
    env: &SessionEnv,
    may_look: bool,
) -> crate::error::Result<Source> {
    if let Some((catalog, rest)) = text.split_once('.').filter(|_| !text.contains('/')) {
        let (namespace, name) = rest.rsplit_once('.').unwrap_or(("", rest));
        if let Some(catalog) = env.catalogs.get(catalog) {
            return Ok(Source::named(catalog, namespace, name));
        }
        let is_path =
            namespace.is_empty() || suggests_file(text) || (may_look && Path::new(text).exists());
        if !is_path {
            return Err(not_attached(catalog));
        }
    }
    Source::at(text, Properties::default(), may_look)
}

#[derive(Debug)]
struct TableFunction {
    table: &'static VirtualTable,
}

impl TableFunctionImpl for TableFunction {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let text = match arguments.exprs() {
            [Expr::Literal(value, _)] => value.try_as_str().flatten(),
            _ => None,
        };
        let Some(text) = text else {
            return plan_err!(
                "iceberg_{} takes one string: a table's folder, a metadata file, or catalog.namespace.table",
                self.table.name
            );
        };
        let env = SessionEnv::installed_in(arguments.session().config_options())?;
        let source =
            source_of(text, env, env.may_see_local_files(arguments.session().runtime_env()))?;
        // DataFusion names every call of a function alike, and takes two subqueries that scan the same
        // name for one. So the call is a view of a scan that has the argument in its name.
        let name = TableReference::bare(format!("{source}${}", self.table.name));
        let relation = Relation { table: self.table, subject: Subject::Table(source) };
        let table = HistoryTable::new(relation, Arc::new(env.clone()));
        let scan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None)?;
        Ok(Arc::new(ViewTable::new(scan.build()?, None)))
    }
}

/// The stored value, else Java's default, and NULL for a missing version.
#[derive(Debug, PartialEq, Eq, Hash)]
struct IcebergProperty(Signature);

impl ScalarUDFImpl for IcebergProperty {
    fn name(&self) -> &str {
        "iceberg_property"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [DataType::Map(..) | DataType::Null, key] if key.is_string() || key.is_null() => {
                Ok(vec![<Arc<TextMap>>::data_type(), DataType::Utf8])
            }
            _ => plan_err!(
                "iceberg_property takes a map of properties and a key, as in iceberg_property(properties, 'gc.enabled')"
            ),
        }
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&arguments.args)?;
        let typed = || {
            let (maps, wanted) =
                (arrays.first()?.as_map_opt()?, arrays.get(1)?.as_string_opt::<i32>()?);
            Some((
                maps,
                maps.keys().as_string_opt::<i32>()?,
                maps.values().as_string_opt::<i32>()?,
                wanted,
            ))
        };
        let Some((maps, keys, values, wanted)) = typed() else {
            return exec_err!("iceberg_property needs a map of strings and a string");
        };
        let in_effect = |(row, key): (usize, Option<&str>)| {
            let key = key.filter(|_| maps.is_valid(row))?;
            let mut entries =
                maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
            let stored = entries
                .find(|&entry| keys.value(entry) == key)
                .filter(|&entry| values.is_valid(entry));
            property_in_effect(stored.map(|entry| values.value(entry)), key)
        };
        let results: StringArray = wanted.iter().enumerate().map(in_effect).collect();
        if arguments.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&results, 0)?));
        }
        Ok(ColumnarValue::Array(Arc::new(results)))
    }
}
