//! `iceberg-history log`: `metadata_changes` for a person.

mod commits;
mod render;
mod time;

use std::io::IsTerminal;

use datafusion::common::{ScalarValue, TableReference, config_err};
use datafusion::error::Result;
use datafusion::prelude::{DataFrame, col, lit};
use datafusion_iceberg_history::Event;
use futures::TryStreamExt;

use self::render::Earlier;
use crate::args::LogArgs;
use crate::output;
use crate::shell::Shell;

pub async fn run(shell: &Shell, args: &LogArgs) -> Result<()> {
    let running = shell.notices.running();
    for (wanted, setting) in [
        (args.all, "history = 'all'"),
        (args.guess_latest, "guess_latest = true"),
        (true, "unreadable_files = 'null'"),
    ] {
        if wanted {
            shell.history.sql(&format!("SET iceberg.{setting}")).await?;
        }
    }
    let mut changes = virtual_table(shell, &args.subject, "metadata_changes").await?;
    let instant =
        |micros: i64| lit(ScalarValue::TimestampMicrosecond(Some(micros), Some("UTC".into())));
    let since = args.since.as_deref().map(time::parse).transpose()?.map(|span| *span.start());
    let until = args.until.as_deref().map(time::parse).transpose()?.map(|span| *span.end());
    if since.zip(until).is_some_and(|(since, until)| since > until) {
        return config_err!("--since is later than --until, so no commit can match; swap them");
    }
    if let Some(since) = since {
        changes = changes.filter(col("timestamp").gt_eq(instant(since)))?;
    }
    if let Some(until) = until {
        changes = changes.filter(col("timestamp").lt_eq(instant(until)))?;
    }
    if !args.kind.is_empty() {
        // Every table has a format version, so its `initial` row marks where history starts.
        let kinds = args.kind.iter().map(String::as_str).chain(["gap", "format_version"]);
        changes = changes.filter(col("kind").in_list(kinds.map(lit).collect(), false))?;
    }
    let columns = [
        "position",
        "timestamp",
        "missing_versions",
        "file",
        "kind",
        "subject",
        "change",
        "old_value",
        "new_value",
    ];
    let mut batches = changes.select_columns(&columns)?.execute_stream().await?;
    let mut commits = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        commits::gather(&batch, &mut commits);
    }

    let first_known = commits
        .iter()
        .find(|commit| commit.changes.iter().any(|change| change.change == "initial"));
    let mut truncation = shell.notices.take_truncation();
    if let Some(Event::TruncatedHistory { known_since_ms, all_history_may_help, .. }) = &truncation
    {
        shell.notices.add(render::truncation_warning(*known_since_ms, *all_history_may_help));
    } else if first_known.is_some() {
        // Asking about any earlier time makes the library say whether versions existed then.
        let versions = virtual_table(shell, &args.subject, "versions").await?;
        versions.filter(col("timestamp").lt(instant(i64::MIN / 2)))?.count().await?;
        truncation = shell.notices.take_truncation();
    }
    let start = render::Start {
        position: first_known.map(|commit| commit.position),
        earlier: match truncation {
            Some(Event::TruncatedHistory { all_history_may_help: true, .. }) => Earlier::MayBeFound,
            Some(_) => Earlier::OutOfReach,
            None => Earlier::NoneKnown,
        },
    };
    for commit in &mut commits {
        commit.changes.retain(|change| {
            args.kind.is_empty() || change.kind == "gap" || args.kind.contains(&change.kind)
        });
    }
    drop(running);
    let color = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    output::write(render::log(&commits, &start, color).as_bytes())
}

async fn virtual_table(shell: &Shell, subject: &str, name: &str) -> Result<DataFrame> {
    let registered = TableReference::from(subject);
    if registered.schema().is_none() && shell.ctx.table_exist(registered.clone()).unwrap_or(false) {
        return shell
            .ctx
            .table(TableReference::bare(format!("{}${name}", registered.table())))
            .await;
    }
    shell
        .history
        .sql(&format!("SELECT * FROM iceberg_{name}('{}')", subject.replace('\'', "''")))
        .await
}
