//! Lays out commits newest first, one block each.

use chrono::DateTime;
use serde_json::Value;

use super::commits::{Change, Commit};
use crate::cells::printable;

const YELLOW: &str = "33";
const RED: &str = "31";
const GREEN: &str = "32";
const DIM: &str = "2";
/// More expired snapshots than this are counted, not listed.
const LISTED_EXPIRED: usize = 3;

/// Where known history starts.
pub struct Start {
    /// The oldest readable version, if it is among the commits shown.
    pub position: Option<i64>,
    pub earlier: Earlier,
}

/// What is known of versions before the oldest readable one.
#[derive(PartialEq, Eq)]
pub enum Earlier {
    NoneKnown,
    MayBeFound,
    OutOfReach,
}

pub fn truncation_warning(known_since_ms: i64, all_may_help: bool) -> String {
    format!(
        "the times asked for reach before {}, where known history begins. Earlier versions existed{}",
        DateTime::from_timestamp_millis(known_since_ms).unwrap_or_default(),
        if all_may_help { "; --all (iceberg.history = 'all') looks for them" } else { "" }
    )
}

pub fn log(commits: &[Commit], start: &Start, color: bool) -> String {
    let page = Page { color };
    let is_start = |commit: &Commit| start.position == Some(commit.position);
    let shown: Vec<&Commit> = commits
        .iter()
        .rev()
        .filter(|commit| !commit.changes.is_empty() || is_start(commit))
        .collect();
    let alike = |a: &&Commit, b: &&Commit| {
        (a.is_gap() && b.is_gap())
            || (a.appended_to().is_some() && a.appended_to() == b.appended_to())
    };
    let mut blocks = Vec::new();
    for run in shown.chunk_by(alike) {
        let (newest, oldest) = (run[0], run[run.len() - 1]);
        let span = if run.len() == 1 {
            time(newest)
        } else {
            format!("{} back to {}", time(newest), time(oldest))
        };
        blocks.push(match newest.appended_to() {
            _ if newest.is_gap() => {
                page.paint(RED, &format!("gap: {} missing version(s), {span}", run.len()))
            }
            Some(branch) if run.len() > 1 => page.paint(
                DIM,
                &format!(
                    "{} appends{}{branch}, {span}",
                    run.len(),
                    if branch.is_empty() { "" } else { " to " }
                ),
            ),
            _ => page.commit(newest),
        });
        if is_start(oldest) {
            let last_line = match start.earlier {
                Earlier::NoneKnown => "start of history: no earlier version is known",
                Earlier::MayBeFound => {
                    "start of known history: earlier versions existed, and --all looks for them"
                }
                Earlier::OutOfReach => {
                    "start of known history: earlier versions existed, and nothing leads to a readable one"
                }
            };
            blocks.push(page.paint(DIM, last_line));
        }
    }
    match (blocks.is_empty(), &start.earlier) {
        (true, Earlier::NoneKnown) => "no changes\n".into(),
        (true, _) => "unknown: known history does not cover that time\n".into(),
        (false, _) => blocks.join("\n\n") + "\n",
    }
}

fn time(commit: &Commit) -> String {
    DateTime::from_timestamp_micros(commit.time_us)
        .unwrap_or_default()
        .format("%Y-%m-%d %H:%M:%S%.3f UTC")
        .to_string()
}

impl Commit {
    fn is_gap(&self) -> bool {
        self.changes.iter().any(|change| change.kind == "gap")
    }

    /// The branch, if all that this commit did was append to one. Empty if refs are not shown.
    fn appended_to(&self) -> Option<&str> {
        let (snapshot, rest) = self.changes.split_first().filter(|_| self.missing_before == 0)?;
        if snapshot.kind != "snapshot" || snapshot.summary()["operation"] != "append" {
            return None;
        }
        let settings = |value: &Option<String>| {
            value
                .as_deref()
                .and_then(|text| text.split_once(','))
                .map(|(_, settings)| settings.to_owned())
        };
        match rest {
            [] => Some(""),
            [moved] if moved.change == "moved" && settings(&moved.old) == settings(&moved.new) => {
                Some(&moved.subject)
            }
            _ => None,
        }
    }
}

impl Change {
    fn summary(&self) -> Value {
        self.new.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// A snapshot's operation and its main counts.
    fn brief_summary(&self) -> String {
        let summary = self.summary();
        let counts = [
            "added-records",
            "deleted-records",
            "added-data-files",
            "deleted-data-files",
            "added-delete-files",
        ];
        let counts =
            counts.iter().filter_map(|key| Some(format!("{key}={}", summary[key].as_str()?)));
        summary["operation"]
            .as_str()
            .map(str::to_owned)
            .into_iter()
            .chain(counts)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

struct Page {
    color: bool,
}

impl Page {
    /// Makes `text` printable, and colours it.
    fn paint(&self, code: &str, text: &str) -> String {
        let text = printable(text, &[]);
        if self.color { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into_owned() }
    }

    fn commit(&self, commit: &Commit) -> String {
        let file = commit.file.rsplit('/').next().unwrap_or_default();
        let mut lines = vec![format!(
            "{}  {}",
            self.paint(YELLOW, &format!("version {}  {}", commit.position, time(commit))),
            self.paint(DIM, file)
        )];
        if commit.missing_before > 0
            && commit.changes.iter().any(|change| change.change != "initial")
        {
            lines.push(format!(
                "  {}",
                self.paint(
                    RED,
                    &format!(
                        "these changes came here or in the {} missing version(s) before",
                        commit.missing_before
                    )
                )
            ));
        }
        let is_expiry = |change: &&Change| change.change == "expired";
        let expired = commit.changes.iter().filter(is_expiry).count();
        let listed: Vec<&Change> = commit
            .changes
            .iter()
            .filter(|change| expired <= LISTED_EXPIRED || !is_expiry(change))
            .collect();
        let label = |change: &Change| {
            printable(&format!("{} {}", change.kind.replace('_', " "), change.subject), &[])
                .into_owned()
        };
        let width =
            listed.iter().map(|change| label(change).chars().count()).max().unwrap_or(0).min(60);
        for change in listed {
            lines.push(
                format!(
                    "  {:<7}  {:<width$}  {}",
                    change.change,
                    label(change),
                    self.values(change)
                )
                .trim_end()
                .to_owned(),
            );
        }
        if expired > LISTED_EXPIRED {
            lines.push(format!("  expired  {expired} snapshots"));
        }
        lines.join("\n")
    }

    fn values(&self, change: &Change) -> String {
        let new = if change.kind == "snapshot" {
            change.new.as_ref().map(|_| change.brief_summary())
        } else {
            change.new.clone()
        };
        let show = |code: &str, value: Option<&str>| {
            self.paint(code, value.map_or("NULL", |text| if text.is_empty() { "''" } else { text }))
        };
        match (change.change.as_str(), change.old.as_deref(), new.as_deref()) {
            (_, None, None) => String::new(),
            ("removed" | "dropped", old, _) => show(RED, old),
            ("initial" | "added" | "created", _, new) => show(GREEN, new),
            (_, old, new) => format!("{} -> {}", show(RED, old), show(GREEN, new)),
        }
    }
}
