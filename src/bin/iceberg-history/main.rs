//! `iceberg-history`: datafusion-cli's shell, with Iceberg's history tables.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod args;
mod commands;
mod complete;
mod help;
mod notices;
mod output;
mod repl;
mod script;
mod secrets;
mod session;
mod shell;
mod status;
mod text;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Parser;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;

use self::args::Args;
use self::shell::{Flow, Shell};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() {
    let args = Args::parse();
    status::start(args.fail_on_rows);
    if let Err(error) = run(args).await {
        notices::error(&error);
        status::failed();
    }
    status::exit()
}

async fn run(args: Args) -> Result<()> {
    if let Some(folder) = &args.data_path {
        std::env::set_current_dir(folder).map_err(|error| {
            exec_datafusion_err!("cannot use --data-path {}: {error}", folder.display())
        })?;
    }
    let mut shell = Shell::new(&args).await?;
    let is_repl = args.command.is_empty() && args.file.is_empty() && args.subcommand.is_none();
    notices::advise_flags(!is_repl);
    let default_rc = || {
        std::env::home_dir()
            .map(|home| home.join(".datafusionrc"))
            .filter(|file| is_repl && file.exists())
    };
    let rc: Vec<PathBuf> = args.rc.clone().unwrap_or_else(|| default_rc().into_iter().collect());
    for file in rc.iter().chain(&args.file) {
        if shell.run_file(file).await? == Flow::Quit {
            return Ok(());
        }
    }
    for command in &args.command {
        if shell.run_script(command).await? == Flow::Quit {
            return Ok(());
        }
    }
    match &args.subcommand {
        Some(command) => shell::without_panic(commands::run(&shell.session, command)).await,
        None if !is_repl => Ok(()),
        None if std::io::stdin().is_terminal() => repl::on_terminal(&mut shell).await,
        None => repl::on_pipe(&mut shell).await,
    }
}
