//! Runs statements and backslash commands.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use datafusion_cli::command::Command;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::object_storage::instrumented::{
    InstrumentedObjectStoreMode, InstrumentedObjectStoreRegistry, RequestSummaries,
};
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use datafusion_iceberg_history::IcebergHistory;

use crate::args::Args;
use crate::notices::{self, Notices};
use crate::output::Printer;
use crate::{script, secrets, session};

const MAX_INCLUDE_DEPTH: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Quit,
}

pub struct Shell {
    pub ctx: SessionContext,
    pub history: IcebergHistory,
    pub notices: Arc<Notices>,
    pub options: PrintOptions,
    raw_cells: bool,
    include_depth: usize,
}

impl Shell {
    pub fn new(args: &Args) -> Result<Self> {
        let stores = Arc::new(
            InstrumentedObjectStoreRegistry::new().with_profile_mode(args.object_store_profiling),
        );
        let ctx = session::context(args, &stores)?;
        let history = session::history(&ctx, args)?;
        let notices = Notices::listening_to(&history);
        let Args { format, quiet, maxrows, color, raw_cells, .. } = *args;
        let options = PrintOptions { format, quiet, maxrows, color, instrumented_registry: stores };
        Ok(Self { ctx, history, notices, options, raw_cells, include_depth: 0 })
    }

    pub async fn run_file(&mut self, path: &Path) -> Result<Flow> {
        if self.include_depth == MAX_INCLUDE_DEPTH {
            return exec_err!("{} includes itself, or includes nest too deep", path.display());
        }
        let text =
            std::fs::read(path).map_err(|error| error.to_string()).and_then(|bytes| decode(&bytes));
        let text =
            text.map_err(|cause| exec_datafusion_err!("cannot read {}: {cause}", path.display()))?;
        self.include_depth += 1;
        let outcome = Box::pin(self.run_script(&text)).await;
        self.include_depth -= 1;
        outcome
    }

    /// Stops at the first failure.
    pub async fn run_script(&mut self, text: &str) -> Result<Flow> {
        for statement in script::split(text) {
            if self.run(&statement).await? == Flow::Quit {
                return Ok(Flow::Quit);
            }
        }
        Ok(Flow::Continue)
    }

    /// Runs one statement, or one backslash command.
    pub async fn run(&mut self, text: &str) -> Result<Flow> {
        match text.strip_prefix('\\') {
            Some(command) => self.run_command(command).await,
            None => self.run_sql(text).await.map(|()| Flow::Continue),
        }
    }

    async fn run_command(&mut self, text: &str) -> Result<Flow> {
        let words: Vec<&str> = text.trim_end_matches(';').split_whitespace().collect();
        let Ok(command) = words.join(" ").parse() else {
            return exec_err!("\\{text} is not a command; \\? lists them");
        };
        match command {
            Command::Quit => return Ok(Flow::Quit),
            Command::Include(Some(file)) => return self.run_file(Path::new(&file)).await,
            Command::ListTables => self.run_sql("SHOW TABLES").await?,
            Command::DescribeTableStmt(name) => self.run_sql(&format!("DESCRIBE {name}")).await?,
            Command::QuietMode(quiet) => {
                self.options.quiet = quiet.unwrap_or(self.options.quiet);
                notices::say(&format!("Quiet mode is {}.", self.options.quiet));
            }
            Command::OutputFormat(_) => {
                match words[1..] {
                    [] | ["format"] => {}
                    ["format", name] => {
                        self.options.format =
                            name.parse().map_err(|cause| exec_datafusion_err!("{cause}"))?
                    }
                    _ => {
                        return exec_err!(
                            "write \\pset format csv, or tsv, table, json or nd-json"
                        );
                    }
                }
                notices::say(&format!("Output format is {:?}.", self.options.format));
            }
            other => other.execute(&self.ctx, &mut self.options).await?,
        }
        Ok(Flow::Continue)
    }

    async fn run_sql(&self, text: &str) -> Result<()> {
        let began = Instant::now();
        let state = self.ctx.state();
        let parsed = state.sql_to_statement(text, &state.config_options().sql_parser.dialect);
        let hide_secret = |error: DataFusionError| match error.find_root() {
            DataFusionError::SQL(..)
            | DataFusionError::Plan(_)
            | DataFusionError::NotImplemented(_)
                if secrets::may_hold_secret(text, state.config_options()) =>
            {
                exec_datafusion_err!(
                    "the statement is not valid, and is not quoted here because it may hold a secret. \
                 Put a key that has a hyphen in double quotes, and a value in single quotes: SET \"iceberg.catalog.prod.s3.access-key-id\" = '...'"
                )
            }
            _ => error,
        };
        let mut statement = parsed.map_err(hide_secret)?;
        let running = self.notices.running();

        // datafusion-cli sets up the object stores that other formats' tables and COPY need.
        let delegated = match &statement {
            Statement::CreateExternalTable(create)
                if !create.file_type.eq_ignore_ascii_case("iceberg") =>
            {
                Some(text.to_owned())
            }
            Statement::CopyTo(copy) if copy.target.contains("://") => {
                self.history.rewrite(&mut statement);
                Some(statement.to_string())
            }
            _ => None,
        };
        if let Some(sql) = delegated {
            return exec_from_commands(
                &self.ctx,
                vec![sql],
                &PrintOptions { quiet: true, ..self.options.clone() },
            )
            .await;
        }

        let is_show = matches!(&statement, Statement::Statement(inner) if matches!(**inner, ast::Statement::ShowVariable { .. }));
        let sets_values = matches!(&statement, Statement::Statement(inner) if matches!(**inner, ast::Statement::Set(_) | ast::Statement::CreateTable(_)));
        let frame = self
            .history
            .execute(statement)
            .await
            .map_err(|error| if sets_values { hide_secret(error) } else { error })?;
        let is_plan =
            matches!(frame.logical_plan(), LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
        let is_whole =
            is_show || is_plan || matches!(frame.logical_plan(), LogicalPlan::DescribeTable(_));
        if matches!(frame.logical_plan(), LogicalPlan::DescribeTable(table) if table.schema.fields().is_empty())
        {
            let mut names: Vec<&str> = state
                .table_functions()
                .keys()
                .filter_map(|name| name.strip_prefix("iceberg_"))
                .collect();
            names.sort_unstable();
            notices::say(&format!(
                "An Iceberg table has no columns here. Its history is in <table>.{}",
                names.join(", .")
            ));
        }
        let printer = Printer {
            format: self.options.format,
            maxrows: if is_whole { MaxRows::Unlimited } else { self.options.maxrows },
            raw_cells: self.raw_cells,
            keep_lines: is_plan,
            values: &state.config_options().format,
            notices: &self.notices,
        };
        let printed = printer.print(frame.execute_stream().await?).await?;
        drop(running);
        if printed.shown < printed.rows {
            notices::say(&format!(
                "Only the first {} of {} rows are shown; use --maxrows inf for all.",
                printed.shown, printed.rows
            ));
        }
        if !self.options.quiet {
            notices::say(&format!(
                "{} row(s) fetched.\nElapsed {:.3} seconds.\n",
                printed.rows,
                began.elapsed().as_secs_f64()
            ));
            self.report_requests();
        }
        Ok(())
    }

    fn report_requests(&self) {
        let registry = &self.options.instrumented_registry;
        for store in registry.stores() {
            let requests = store.take_requests();
            if registry.instrument_mode() == InstrumentedObjectStoreMode::Trace {
                requests.iter().for_each(|request| notices::say(&request.to_string()));
            }
            if !requests.is_empty() {
                notices::say(&format!("{store}\n{}", RequestSummaries::new(&requests)));
            }
        }
    }
}

/// UTF-8, or the UTF-16 that Windows PowerShell writes.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => String::from_utf16(
            &rest.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit)).collect::<Vec<_>>(),
        )
        .ok(),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    text.ok_or_else(|| "it is not Unicode text; save it as UTF-8".into())
}
