//! What a table's schema and partition specs say about the values in its manifests.

use std::collections::{BTreeMap, BTreeSet};

use super::value::ValueType;
use crate::metadata::{Fault, Metadata, PartitionField, Schema};

/// Format version 1 may leave partition fields without ids. They then count from here.
const FIRST_PARTITION_FIELD_ID: i64 = 1000;

#[derive(Debug, Default)]
pub(crate) struct TableShape {
    /// The keys of `partition`, sorted: the fields of all specs, but for those whose source column
    /// was dropped, as in Java.
    pub(crate) partition_keys: Vec<String>,
    pub(crate) specs: BTreeMap<i32, Spec>,
    /// The current schema's primitive columns, sorted by name.
    pub(crate) columns: Vec<PrimitiveColumn>,
}

#[derive(Debug, Default)]
pub(crate) struct Spec {
    pub(crate) fields: Vec<SpecField>,
}

#[derive(Debug)]
pub(crate) struct SpecField {
    pub(super) id: i64,
    pub(crate) name: String,
    /// Its index in `partition_keys`. The newest spec that has the field names it.
    pub(crate) key: Option<usize>,
    pub(crate) value_type: ValueType,
    pub(super) is_void: bool,
}

#[derive(Debug)]
pub(crate) struct PrimitiveColumn {
    pub(crate) id: i64,
    pub(crate) name: String,
    pub(crate) value_type: ValueType,
}

impl TableShape {
    pub(crate) fn of(metadata: &Metadata) -> Result<Self, Fault> {
        let (schema, specs) = (metadata.schema()?, metadata.all_specs()?);
        let with_ids = |fields: &'_ [PartitionField]| -> Vec<(i64, PartitionField)> {
            let numbered = fields.iter().cloned().zip(FIRST_PARTITION_FIELD_ID..);
            numbered.map(|(field, by_place)| (field.field_id.unwrap_or(by_place), field)).collect()
        };
        let every_field = specs.values().flat_map(|fields| with_ids(fields));
        let names: BTreeMap<i64, String> = every_field
            .filter(|(_, field)| field.source(&schema).is_some())
            .map(|(id, field)| (id, field.name))
            .collect();
        let partition_keys = Vec::from_iter(names.values().cloned().collect::<BTreeSet<_>>());

        let field = |(id, field): (i64, PartitionField)| {
            let source = source_type(&field, &schema, metadata)?;
            Ok(SpecField {
                id,
                key: names
                    .get(&id)
                    .filter(|_| field.source(&schema).is_some())
                    .and_then(|name| partition_keys.binary_search(name).ok()),
                value_type: ValueType::of_transform(&field.transform, source),
                is_void: field.transform == "void",
                name: field.name,
            })
        };
        let spec = |(id, fields): (&i32, &Vec<PartitionField>)| {
            Ok((
                *id,
                Spec {
                    fields: with_ids(fields)
                        .into_iter()
                        .map(field)
                        .collect::<Result<_, Fault>>()?,
                },
            ))
        };
        let specs = specs.iter().map(spec).collect::<Result<_, Fault>>()?;
        Ok(Self { specs, partition_keys, columns: primitive_columns(&schema) })
    }
}

/// A dropped column has its type in the last schema that had it.
fn source_type(
    field: &PartitionField,
    current: &Schema,
    metadata: &Metadata,
) -> Result<ValueType, Fault> {
    let in_schema = |schema: &Schema| {
        field.source(schema).map(|column| ValueType::of_column(&column.type_name))
    };
    let mut found = in_schema(current);
    if found.is_none() {
        for schema in metadata.all_schemas() {
            found = in_schema(&schema?).or(found);
        }
    }
    Ok(found.unwrap_or(ValueType::Unknown))
}

fn primitive_columns(schema: &Schema) -> Vec<PrimitiveColumn> {
    let primitive = schema.columns.iter().filter(|(_, column)| {
        !matches!(column.type_name.as_str(), "struct" | "list" | "map" | "variant")
    });
    let mut columns: Vec<PrimitiveColumn> = primitive
        .map(|(id, column)| PrimitiveColumn {
            id: *id,
            name: column.full_name(),
            value_type: ValueType::of_column(&column.type_name),
        })
        .collect();
    columns.sort_by(|a, b| a.name.cmp(&b.name));
    columns
}
