//! `iceberg-history`: datafusion-cli's shell, with Iceberg's history tables.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod args;
mod cells;
mod log;
mod notices;
mod output;
mod repl;
mod script;
mod secrets;
mod session;
mod shell;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Parser;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;

use self::args::{Args, Subcommand};
use self::shell::{Flow, Shell};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() {
    output::end_quietly_on_closed_pipe();
    let succeeded = run(Args::parse()).await.unwrap_or_else(|error| {
        notices::error(&error);
        false
    });
    // Returning would wait for threads that a cancelled query left blocked on a socket.
    std::process::exit(i32::from(!succeeded));
}

/// Returns whether every statement succeeded.
async fn run(args: Args) -> Result<bool> {
    if let Some(folder) = &args.data_path {
        std::env::set_current_dir(folder).map_err(|error| {
            exec_datafusion_err!("cannot use --data-path {}: {error}", folder.display())
        })?;
    }
    let mut shell = Shell::new(&args)?;
    let is_repl = args.command.is_empty() && args.file.is_empty() && args.subcommand.is_none();
    let default_rc = || {
        std::env::home_dir()
            .map(|home| home.join(".datafusionrc"))
            .filter(|file| is_repl && file.exists())
    };
    let rc: Vec<PathBuf> = args.rc.clone().unwrap_or_else(|| default_rc().into_iter().collect());
    for file in rc.iter().chain(&args.file) {
        if shell.run_file(file).await? == Flow::Quit {
            return Ok(true);
        }
    }
    for command in &args.command {
        if shell.run_script(command).await? == Flow::Quit {
            return Ok(true);
        }
    }
    match &args.subcommand {
        Some(Subcommand::Log(log_args)) => log::run(&shell, log_args).await.map(|()| true),
        None if !is_repl => Ok(true),
        None if std::io::stdin().is_terminal() => {
            repl::on_terminal(&mut shell).await.map(|()| true)
        }
        None => repl::on_pipe(&mut shell).await,
    }
}
