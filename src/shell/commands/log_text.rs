//! `log` as text: one block a commit, or a line for a run of gaps or of plain appends.

use super::log_commit::{Commit, Earlier, Layout};
use super::page::{self, DIM, GREEN, RED, YELLOW, paint, time};
use super::rows::Row;

/// More expired snapshots than this are counted, not listed.
const LISTED_EXPIRED: usize = 3;

pub struct Text {
    folds_appends: bool,
    is_empty: bool,
    /// The newest and the oldest commit of a run that may go on, and its length.
    run: Option<(Commit, Option<Commit>, usize)>,
}

impl Text {
    pub fn new(folds_appends: bool) -> Self {
        Self { folds_appends, is_empty: true, run: None }
    }

    fn block(&mut self, text: String) -> String {
        if std::mem::take(&mut self.is_empty) { text } else { format!("\n{text}") }
    }

    fn end_run(&mut self) -> String {
        let Some((newest, oldest, count)) = self.run.take() else { return String::new() };
        let mut span = time(newest.version.time("timestamp"));
        span.extend(
            oldest
                .as_ref()
                .map(|oldest| format!(" back to {}", time(oldest.version.time("timestamp")))),
        );
        self.block(match (newest.plain_append(), &oldest) {
            _ if newest.is_gap() => {
                paint(RED, &format!("gap: {count} missing version(s), {span}")) + "\n"
            }
            (Some((branch, writer)), Some(oldest)) => {
                let rows = page::rows_between(
                    oldest.changes[0].number("records_before"),
                    newest.changes[0].number("total_records"),
                );
                let what = format!(
                    "{count} appends{}{branch}",
                    if branch.is_empty() { "" } else { " to " }
                );
                let parts: Vec<String> =
                    [Some(what), Some(span), rows, writer].into_iter().flatten().collect();
                paint(DIM, &parts.join(", ")) + "\n"
            }
            _ => in_full(&newest),
        })
    }
}

impl Layout for Text {
    fn next(&mut self, commit: Commit) -> String {
        if let Some((newest, oldest, count)) = &mut self.run
            && newest.is_gap() == commit.is_gap()
            && newest.plain_append() == commit.plain_append()
        {
            (*oldest, *count) = (Some(commit), *count + 1);
            return String::new();
        }
        let mut text = self.end_run();
        // The newest commit never waits for a run to end.
        if commit.is_gap()
            || (self.folds_appends && !self.is_empty && commit.plain_append().is_some())
        {
            self.run = Some((commit, None, 1));
            return text;
        }
        text += &self.block(in_full(&commit));
        let last_line = commit.start.map(|earlier| match earlier {
            Earlier::NoneKnown => "start of history: no earlier version is known",
            Earlier::MayBeFound => "start of known history: earlier versions existed, and --all looks for them",
            Earlier::OutOfReach => "start of known history: earlier versions existed, and nothing leads to a readable one",
        });
        text.extend(last_line.map(|line| self.block(paint(DIM, line) + "\n")));
        text
    }

    fn end(&mut self, is_covered: bool) -> String {
        let text = self.end_run();
        match (self.is_empty, is_covered) {
            (false, _) => text,
            (true, true) => "no changes\n".into(),
            (true, false) => "unknown: known history does not cover that time\n".into(),
        }
    }
}

fn in_full(commit: &Commit) -> String {
    let version = &commit.version;
    let title = format!(
        "version {}  {}",
        version.number("position").unwrap_or(0),
        time(version.time("timestamp"))
    );
    let mut text = format!(
        "{}  {}\n",
        paint(YELLOW, &title),
        paint(DIM, page::file_name(version.word("file")))
    );
    if commit.missing_before() > 0 && commit.start.is_none() {
        let doubt = format!(
            "these changes came here or in the {} missing version(s) before",
            commit.missing_before()
        );
        text += &format!("  {}\n", paint(RED, &doubt));
    }
    let is_expiry = |change: &&Row| change.word("change") == "expired";
    let expired = commit.changes.iter().filter(is_expiry).count();
    let listed =
        commit.changes.iter().filter(|change| expired <= LISTED_EXPIRED || !is_expiry(change));
    let mut lines: Vec<Vec<String>> = listed.map(line).collect();
    if expired > LISTED_EXPIRED {
        lines.push(vec!["expired".into(), format!("{expired} snapshots")]);
    }
    text + &page::grid("  ", &lines)
}

fn line(change: &Row) -> Vec<String> {
    let (verb, values) = match (change.word("kind"), change.word("change"), change.text("action")) {
        ("other", ..) => return vec![paint(DIM, "nothing that this log compares has changed")],
        ("snapshot", "added", operation) => {
            ("added", paint(GREEN, &page::commit(change, operation)))
        }
        ("statistics", verb, _) => (
            verb,
            page::plain(page::file_name(
                change.text("new_value").unwrap_or(change.word("old_value")),
            )),
        ),
        ("ref", _, Some(action)) if action != "commit" => {
            let rows =
                page::rows_between(change.number("records_before"), change.number("total_records"));
            (
                action,
                page::values(change) + &rows.map(|rows| format!(", {rows}")).unwrap_or_default(),
            )
        }
        (_, verb, _) => (verb, page::values(change)),
    };
    vec![format!("{verb:<7}"), page::label(change), values]
}
