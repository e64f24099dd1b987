//! Parses one top-level value, or one element of a top-level array, into [`Metadata`].
//!
//! Errors are plain descriptions: the scanner files them under the field that they spoil.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::fields::Fields;
use super::model::{LogEntry, Metadata, Ref, RefKind, Snapshot, TextMap};

type Parsed<T> = Result<T, String>;

/// What an entry of a map costs beyond its text.
const ENTRY_WEIGHT: usize = 128;
const START_OF_1971_MS: i64 = 31_536_000_000;
/// The milliseconds of 9999-12-31, beyond which a number is no time that a writer meant.
pub(crate) const MAX_TIME_MS: i64 = 253_402_300_799_999;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "an object")]
struct RefJson<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    snapshot_id: &'a RawValue,
    max_ref_age_ms: Option<&'a RawValue>,
    min_snapshots_to_keep: Option<&'a RawValue>,
    max_snapshot_age_ms: Option<&'a RawValue>,
    created_at_ms: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "an object")]
struct SnapshotJson<'a> {
    #[serde(borrow)]
    snapshot_id: &'a RawValue,
    timestamp_ms: &'a RawValue,
    parent_snapshot_id: Option<&'a RawValue>,
    sequence_number: Option<&'a RawValue>,
    schema_id: Option<&'a RawValue>,
    manifest_list: Option<&'a RawValue>,
    summary: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "an object")]
struct MetadataLogJson<'a> {
    #[serde(borrow)]
    timestamp_ms: &'a RawValue,
    metadata_file: String,
}

impl Metadata {
    /// Stores a top-level value that is not a list's element. `null` counts as empty.
    pub(super) fn set(&mut self, field: Fields, json: &[u8]) -> Parsed<()> {
        if json == b"null" && !field.intersects(Fields::TOP_LEVEL_NUMBERS) {
            return Ok(());
        }
        self.weight += json.len();
        let number = || integer(parse(json)?);
        match field {
            Fields::FORMAT_VERSION => self.format_version = Some(number()?),
            Fields::TABLE_UUID => self.table_uuid = Some(parse(json)?),
            Fields::LOCATION => self.location = Some(parse(json)?),
            Fields::LAST_UPDATED => self.last_updated_ms = self.time_in(field, parse(json)?)?,
            Fields::LAST_SEQUENCE_NUMBER => self.last_sequence_number = number()?,
            Fields::CURRENT_SNAPSHOT_ID => {
                self.current_snapshot_id = snapshot_or_none(parse(json)?)?
            }
            Fields::CURRENT_SCHEMA_ID => self.schemas.chosen_id = Some(number()?),
            Fields::DEFAULT_SPEC_ID => self.specs.chosen_id = Some(number()?),
            Fields::DEFAULT_SORT_ORDER_ID => self.sort_orders.chosen_id = Some(number()?),
            Fields::LONE_SCHEMA => self.schemas.lone = Some(parse(json)?),
            Fields::LONE_SPEC => self.specs.lone = Some(parse(json)?),
            Fields::PROPERTIES => {
                self.properties = Arc::new(text_map(json)?);
                self.weight += self.properties.len() * ENTRY_WEIGHT;
            }
            Fields::LISTED_REFS => {
                for (name, json) in parse::<BTreeMap<String, RefJson>>(json)? {
                    let parsed =
                        reference(&json).map_err(|what| format!("ref {name:?}: {what}"))?;
                    json.created_at_ms.map(|json| self.time_in(field, json)).transpose()?;
                    self.listed_refs.insert(name, parsed);
                    self.weight += ENTRY_WEIGHT;
                }
            }
            _ => return Err("it is not an array".into()),
        }
        Ok(())
    }

    /// Stores the next element of a top-level array.
    pub(super) fn push(&mut self, field: Fields, json: &[u8]) -> Parsed<()> {
        match field {
            Fields::SNAPSHOTS => return self.push_snapshot(&parse(json)?),
            Fields::SNAPSHOT_LOG => {
                let entry: SnapshotJson = parse(json)?;
                let timestamp_ms = self.time_in(field, entry.timestamp_ms)?;
                self.snapshot_log.push((timestamp_ms, integer(entry.snapshot_id)?));
            }
            Fields::METADATA_LOG => {
                let entry: MetadataLogJson = parse(json)?;
                let timestamp_ms = self.time_in(field, entry.timestamp_ms)?;
                self.metadata_log.push(LogEntry { timestamp_ms, file: entry.metadata_file.into() });
            }
            Fields::SCHEMA_LIST => self.schemas.list.push(parse(json)?),
            Fields::SPEC_LIST => self.specs.list.push(parse(json)?),
            _ => self.sort_orders.list.push(parse(json)?),
        }
        self.weight += json.len() + ENTRY_WEIGHT / 2;
        Ok(())
    }

    /// Parses a time that `field` holds, and notes if it seems to be in seconds.
    fn time_in(&mut self, field: Fields, json: &RawValue) -> Parsed<i64> {
        let ms = time(json)?;
        if (1..START_OF_1971_MS).contains(&ms) {
            self.early_times |= field;
        }
        Ok(ms)
    }

    fn push_snapshot(&mut self, json: &SnapshotJson) -> Parsed<()> {
        let mut snapshot = Snapshot {
            id: integer(json.snapshot_id)?,
            parent_id: json.parent_snapshot_id.map(snapshot_or_none).transpose()?.flatten(),
            timestamp_ms: self.time_in(Fields::SNAPSHOTS, json.timestamp_ms)?,
            sequence_number: 0,
            schema_id: None,
            manifest_list: None,
            summary: None,
        };
        match (
            json.sequence_number.map(integer).transpose(),
            json.schema_id.map(small_integer).transpose(),
        ) {
            (Ok(sequence_number), Ok(schema_id)) => {
                snapshot.sequence_number = sequence_number.unwrap_or(0);
                snapshot.schema_id = schema_id;
            }
            (Err(what), _) | (_, Err(what)) => self.mark_odd(Fields::SNAPSHOT_NUMBERS, what),
        }
        let asked = |option: Fields| self.asked.contains(option);
        let manifest_list = json.manifest_list.filter(|_| asked(Fields::SNAPSHOT_MANIFEST_LIST));
        let summary = json.summary.filter(|_| asked(Fields::SNAPSHOT_SUMMARY));
        snapshot.manifest_list = manifest_list.map(text).transpose()?.flatten().map(Into::into);
        snapshot.summary = summary.map(RawValue::to_owned);
        self.weight +=
            manifest_list.iter().chain(&summary).map(|raw| raw.get().len()).sum::<usize>();
        // A growing vector holds up to twice its length.
        self.weight += size_of::<Snapshot>() + 2 * size_of::<Box<Snapshot>>();
        self.snapshots.push(Box::new(snapshot));
        Ok(())
    }
}

fn reference(json: &RefJson) -> Parsed<Ref> {
    Ok(Ref {
        kind: match json.kind.to_ascii_lowercase().as_str() {
            "branch" => RefKind::Branch,
            "tag" => RefKind::Tag,
            other => return Err(format!("type {other:?} is neither branch nor tag")),
        },
        snapshot_id: integer(json.snapshot_id)?,
        max_ref_age_ms: json.max_ref_age_ms.map(integer).transpose()?,
        min_snapshots_to_keep: json.min_snapshots_to_keep.map(small_integer).transpose()?,
        max_snapshot_age_ms: json.max_snapshot_age_ms.map(integer).transpose()?,
        created_at_ms: json.created_at_ms.map(time).transpose()?,
    })
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Parsed<T> {
    serde_json::from_slice(json).map_err(|error| match std::str::from_utf8(json) {
        Ok(_) => describe(&error),
        Err(_) => "its text is not valid Unicode; save the file as UTF-8".into(),
    })
}

/// The error without its line and column, which count from the value and not from the file.
pub(super) fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    shorten(text.rsplit_once(" at line ").map_or(&text, |(what, _)| what))
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

pub(super) fn text_map(json: &[u8]) -> Parsed<TextMap> {
    parse::<BTreeMap<String, &RawValue>>(json)?
        .into_iter()
        .map(|(key, value)| Ok((key, text(value)?)))
        .collect()
}

/// A string's content, or any other value as it is written.
fn text(json: &RawValue) -> Parsed<Option<String>> {
    match json.get() {
        "null" => Ok(None),
        string if string.starts_with('"') => parse(string.as_bytes()),
        other => Ok(Some(other.to_owned())),
    }
}

/// An integer, bare or quoted. It never passes through a double, which holds only 53 bits.
fn integer(json: &RawValue) -> Parsed<i64> {
    use std::num::IntErrorKind::{NegOverflow, PosOverflow};
    let text = json.get().trim_matches('"');
    // A tool that writes `2.0` has used a double, so only a number that fits one is still exact.
    let exact = text.strip_suffix(".0").filter(|whole| whole.len() <= 15);
    exact.unwrap_or(text).parse::<i64>().map_err(|error| match error.kind() {
        PosOverflow | NegOverflow => {
            format!(
                "{} is past the signed 64-bit range of Iceberg's ids and numbers",
                shorten(json.get())
            )
        }
        _ => format!("{} is not an integer", shorten(json.get())),
    })
}

fn small_integer(json: &RawValue) -> Parsed<i32> {
    let number = integer(json)?;
    number.try_into().map_err(|_| format!("{number} is past the signed 32-bit range"))
}

fn snapshot_or_none(json: &RawValue) -> Parsed<Option<i64>> {
    Ok(Some(integer(json)?).filter(|id| *id != -1))
}

fn time(json: &RawValue) -> Parsed<i64> {
    match integer(json)? {
        ms if (-MAX_TIME_MS..=MAX_TIME_MS).contains(&ms) => Ok(ms),
        ms => Err(format!("{ms} is not a time in milliseconds")),
    }
}
