//! `metadata_changes`: one row for anything that a commit changed, with values as readable text.

use std::collections::HashSet;
use std::sync::Arc;

use super::changes::{Changed, property_changes, ref_changes, rows_of, side_by_side};
use super::declare::{Role, Rows, Shape, Table, VirtualTable};
use super::moves::{Move, moves};
use crate::error::Result;
use crate::metadata::{Column, Fault, Fields, Metadata, Ref, Schema};
use crate::versions::{Scan, Step};

/// In the order in which one commit's rows come.
const KINDS: &[(&str, Fields)] = &[
    ("gap", Fields::empty()),
    ("format_version", Fields::FORMAT_VERSION),
    ("location", Fields::LOCATION),
    ("property", Fields::PROPERTIES),
    ("column", Fields::SCHEMAS),
    ("partition_spec", Fields::SPECS.union(Fields::SCHEMAS)),
    ("sort_order", Fields::SORT_ORDERS.union(Fields::SCHEMAS)),
    ("snapshot", Fields::SUMMARIES),
    ("ref", Fields::REFS),
];

struct Change {
    subject: Option<String>,
    change: &'static str,
    old: Option<String>,
    new: Option<String>,
}

pub(super) fn table() -> VirtualTable {
    let kind = "`property`, `ref`, `snapshot`, `column`, `partition_spec`, `sort_order`, `format_version`, `location`, \
                or `gap` for a missing version. A filter on it avoids reading the other kinds.";
    let change = "As in `property_changes` and `ref_changes`. A snapshot is `added` or `expired`; a column `added`, \
                  `dropped`, `renamed`, `moved` or `changed`; a gap `missing`; the rest `changed`. All but snapshots and gaps can be `initial`.";
    Table::new(
        "metadata_changes",
        "Every change, of every kind, in one table.",
        Shape::Changes,
        rows,
    )
    .of_each(Fields::LAST_UPDATED)
    .version_columns(|r| &r.version)
    .column("kind", kind, |r| r.change.0)
    .role(Role::Kind)
    .nullable(
        "subject",
        "The property's key, the ref's name, the snapshot's id or the column's name.",
        |r| r.change.1.subject.clone(),
    )
    .column("change", change, |r| r.change.1.change)
    .nullable("old_value", "The value before.", |r| r.change.1.old.clone())
    .nullable("new_value", "The value after. For a snapshot, its summary as JSON.", |r| {
        r.change.1.new.clone()
    })
    .certainty_columns()
    .finish_with_kinds(KINDS)
}

fn rows(scan: Arc<Scan>) -> Rows<Changed<(&'static str, Change)>> {
    let request = Arc::clone(&scan.request);
    rows_of(&scan, move |step| {
        let mut rows = Vec::new();
        for &kind in &request.kinds {
            rows.extend(changes(kind, step)?.into_iter().map(|change| (kind, change)));
        }
        Ok(rows)
    })
}

/// Reads something from both versions of a step, naming the file that fails.
fn both<T>(
    step: &Step,
    after: &Metadata,
    read: impl Fn(&Metadata) -> Result<T, Fault>,
) -> Result<(Option<T>, T)> {
    let before = step.from.as_ref().and_then(|from| {
        from.get(|metadata| read(metadata).map_err(|fault| from.version.with_path(fault)))
    });
    Ok((before.transpose()?, read(after).map_err(|fault| step.to.version.with_path(fault))?))
}

fn changes(kind: &str, step: &Step) -> Result<Vec<Change>> {
    let Some(after) = step.to.metadata.as_deref() else {
        return Ok(Vec::from_iter((kind == "gap").then_some(Change {
            subject: None,
            change: "missing",
            old: None,
            new: None,
        })));
    };
    let before = step.before();
    Ok(match kind {
        "format_version" => {
            single(both(step, after, |m| Ok(m.format_version.map(|number| number.to_string())))?)
        }
        "location" => single(both(step, after, |m| Ok(m.location.clone()))?),
        "property" => (property_changes(before, after).into_iter())
            .map(|p| Change { subject: Some(p.key), change: p.change, old: p.old, new: p.new })
            .collect(),
        "ref" => (ref_changes(before, after).into_iter())
            .map(|r| Change {
                subject: Some(r.name),
                change: r.change,
                old: r.old.map(describe_ref),
                new: r.new.map(describe_ref),
            })
            .collect(),
        "column" if before.is_some_and(|before| before.has_same_schema_as(after)) => Vec::new(),
        "column" => columns(both(step, after, Metadata::schema)?),
        "partition_spec" => layout(
            step,
            after,
            Metadata::partition_fields,
            |field, schema| field.describe(schema),
            "unpartitioned",
        )?,
        "sort_order" => layout(
            step,
            after,
            Metadata::sort_fields,
            |field, schema| field.describe(schema),
            "unsorted",
        )?,
        "snapshot" => before
            .map_or(Ok(Vec::new()), |before| snapshots(before, after))
            .map_err(|fault| step.to.version.with_path(fault))?,
        _ => Vec::new(),
    })
}

/// The change of something that a table has one of.
fn single((before, new): (Option<Option<String>>, Option<String>)) -> Vec<Change> {
    let change = if before.is_some() { "changed" } else { "initial" };
    let old = before.flatten();
    if old == new { Vec::new() } else { vec![Change { subject: None, change, old, new }] }
}

/// Compares by field id, so that renaming a source column changes neither spec nor order.
fn layout<F: PartialEq>(
    step: &Step,
    after: &Metadata,
    fields: fn(&Metadata) -> Result<Vec<F>, Fault>,
    describe: fn(&F, &Schema) -> String,
    none: &str,
) -> Result<Vec<Change>> {
    let (old, new) = both(step, after, fields)?;
    if old == Some(new) {
        return Ok(Vec::new());
    }
    let text = |metadata: &Metadata| {
        let schema = metadata.schema()?;
        let parts: Vec<String> =
            fields(metadata)?.iter().map(|field| describe(field, &schema)).collect();
        Ok(Some(if parts.is_empty() { none.to_owned() } else { parts.join(", ") }))
    };
    Ok(single(both(step, after, text)?))
}

fn describe_ref(reference: Ref) -> String {
    let settings = [
        ("max-ref-age-ms", reference.max_ref_age_ms),
        ("min-snapshots-to-keep", reference.min_snapshots_to_keep.map(i64::from)),
        ("max-snapshot-age-ms", reference.max_snapshot_age_ms),
        ("created-at-ms", reference.created_at_ms),
    ];
    let settings: String =
        settings.iter().filter_map(|(key, value)| Some(format!(", {key}={}", (*value)?))).collect();
    format!("{} at {}{settings}", reference.kind.name().to_lowercase(), reference.snapshot_id)
}

fn columns((before, after): (Option<Schema>, Schema)) -> Vec<Change> {
    let describe = |schema: &Schema, id: i64, column: &Column| {
        let parts = [
            Some(column.type_name.clone()),
            column.required.then(|| "NOT NULL".into()),
            schema.identifier_ids.contains(&id).then(|| "IDENTIFIER".into()),
            column.write_default.as_ref().map(|value| format!("DEFAULT {value}")),
            column.doc.as_ref().map(|doc| format!("COMMENT '{doc}'")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    let arrival = if before.is_some() { "added" } else { "initial" };
    let before = before.unwrap_or_default();
    let (mut changes, mut moves) = (Vec::new(), moves(&before, &after));
    for (&id, was, is) in side_by_side(&before.columns, &after.columns) {
        let subject = is.or(was).map(Column::full_name);
        // A child of a renamed struct keeps its own name, and is not renamed.
        if let Some((was, is)) = was.zip(is).filter(|(was, is)| was.name != is.name) {
            changes.push(Change {
                subject: subject.clone(),
                change: "renamed",
                old: Some(was.full_name()),
                new: Some(is.full_name()),
            });
        }
        if let Some(Move { old_place, new_place }) = moves.remove(&id) {
            let (old, new) = (Some(old_place), Some(new_place));
            changes.push(Change { subject: subject.clone(), change: "moved", old, new });
        }
        let (old, new) = (
            was.map(|column| describe(&before, id, column)),
            is.map(|column| describe(&after, id, column)),
        );
        let change = match (&old, &new) {
            _ if old == new => continue,
            (None, _) => arrival,
            (_, None) => "dropped",
            _ => "changed",
        };
        changes.push(Change { subject, change, old, new });
    }
    changes
}

fn snapshots(before: &Metadata, after: &Metadata) -> Result<Vec<Change>, Fault> {
    let ids = |metadata: &Metadata| {
        metadata.snapshots.iter().map(|snapshot| snapshot.id).collect::<HashSet<_>>()
    };
    let (old_ids, new_ids) = (ids(before), ids(after));
    let mut changes = Vec::new();
    for snapshot in after.snapshots.iter().filter(|snapshot| !old_ids.contains(&snapshot.id)) {
        let summary = snapshot.summary()?.map(|summary| serde_json::json!(summary).to_string());
        changes.push(Change {
            subject: Some(snapshot.id.to_string()),
            change: "added",
            old: None,
            new: summary,
        });
    }
    let expired = before.snapshots.iter().filter(|snapshot| !new_ids.contains(&snapshot.id));
    changes.extend(expired.map(|snapshot| Change {
        subject: Some(snapshot.id.to_string()),
        change: "expired",
        old: None,
        new: None,
    }));
    Ok(changes)
}
