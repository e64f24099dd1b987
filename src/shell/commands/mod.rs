//! `log`, `show`, `diff` and `blame`: a few queries each, laid out for a person.

mod blame;
mod diff;
mod log;
mod log_commit;
mod log_json;
mod log_text;
mod page;
mod partitions;
mod rows;
mod show;
mod subject;
mod time;

use datafusion::error::{DataFusionError, Result};

use self::subject::Subject;
use crate::shell::args::Subcommand;
use crate::shell::session::Session;
use crate::shell::{notices, output};

pub async fn run(session: &Session, command: &Subcommand) -> Result<()> {
    let running = session.notices.running(true);
    let page = async {
        match command {
            Subcommand::Log(args) => log::run(session, args).await.map(|()| String::new()),
            Subcommand::Show { table, point } => {
                show::page(&Subject::open(session, table).await?, point.as_deref()).await
            }
            Subcommand::Diff { table, from, to } => {
                diff::page(&Subject::open(session, table).await?, from, to.as_deref()).await
            }
            Subcommand::Blame(table) => blame::page(&Subject::open(session, table).await?).await,
        }
    };
    let page = page.await.map_err(|error| {
        DataFusionError::Execution(notices::fitted(&notices::describe(&error), true))
    })?;
    session.notices.suspend(|| output::write(page.as_bytes()))?;
    drop(running);
    Ok(())
}
