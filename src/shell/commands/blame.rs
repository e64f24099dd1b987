//! `blame`: when each property and column took its present value, and from what.

use std::collections::HashMap;

use datafusion::error::Result;

use super::page::{self, DIM, RED, YELLOW, paint, plain, section, time};
use super::rows::Row;
use super::subject::Subject;

pub async fn page(subject: &Subject) -> Result<String> {
    let at = subject.version_at(None).await?.0;
    let select = |columns: &str, function: &str, rest: &str| {
        subject
            .rows(format!("SELECT {columns} FROM {} {rest}", subject.call(function, at.as_ref())))
    };
    let with_id = "*, CAST(field_id AS VARCHAR) AS id";
    let (info, properties, property_changes, columns, column_changes) = futures::try_join!(
        select("truncated", "table_info", ""),
        select("*", "properties", "ORDER BY key"),
        select("*", "property_changes", ""),
        select(with_id, "columns", ""),
        select(with_id, "column_changes", "WHERE change <> 'moved'"),
    )?;
    let is_truncated = info.first().is_some_and(|info| info.is("truncated"));

    let last = last_changes(&property_changes, "key");
    let property = |row: &Row| {
        let shown = [plain(row.word("key")), plain(page::value(row.text("value")))];
        shown.into_iter().chain(origin(last.get(row.word("key")), is_truncated)).collect()
    };
    let properties =
        section("Properties", &Vec::from_iter(properties.iter().map(property)), "none");
    let last = last_changes(&column_changes, "id");
    let column = |row: &Row| {
        let shown = [plain(row.word("name")), plain(row.word("type"))];
        shown.into_iter().chain(origin(last.get(row.word("id")), is_truncated)).collect()
    };
    let columns = section("Columns", &Vec::from_iter(columns.iter().map(column)), "none");
    Ok(properties.trim_start_matches('\n').to_owned() + &columns)
}

/// For each value of the column `key`, its changes in the newest version that has any.
fn last_changes<'a>(changes: &'a [Row], key: &str) -> HashMap<&'a str, Vec<&'a Row>> {
    let mut last = HashMap::<&str, Vec<&Row>>::new();
    for change in changes {
        let (known, position) =
            (last.entry(change.word(key)).or_default(), change.number("position"));
        known.retain(|other| other.number("position") >= position);
        if known.first().is_none_or(|other| other.number("position") == position) {
            known.push(change);
        }
    }
    last
}

/// When the changes of one version came, and what they were.
fn origin(changes: Option<&Vec<&Row>>, is_truncated: bool) -> [String; 2] {
    let Some(changes @ [first, ..]) = changes.map(Vec::as_slice) else {
        return [paint(RED, "unknown"), String::new()];
    };
    let when = time(first.time("timestamp"));
    if first.word("change") == "initial" {
        return match is_truncated {
            true => [paint(RED, &format!("by {when}")), "before known history".into()],
            false => [paint(DIM, &when), "from the start".into()],
        };
    }
    let what = |change: &&Row| match change.word("change") {
        "added" => "added".into(),
        "changed" => format!("was {}", page::value(change.text("old_value"))),
        other => {
            format!("{}, was {}", other.replace('_', " "), page::value(change.text("old_value")))
        }
    };
    let what = plain(&changes.iter().map(what).collect::<Vec<_>>().join("; "));
    match first.number("missing_versions") {
        Some(missing @ 1..) => {
            let after = time(first.time("previous_timestamp"));
            [
                paint(RED, &format!("by {when}")),
                format!("{what}; after {after}, across {missing} missing version(s)"),
            ]
        }
        _ => [paint(YELLOW, &when), what],
    }
}
