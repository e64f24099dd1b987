//! Plugs the virtual tables into a `SessionContext`.

mod all_tables;
mod exec;
mod factory;
mod functions;
mod horizon;
mod mistakes;
mod names;
mod optimizer;
mod provider;
mod pushdown;
mod rewrite;
mod schema;
mod settings;

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::{ResetStatement, Statement};

use self::names::{CatalogList, Names};
use self::settings::Settings;
use crate::Catalog;
use crate::storage::Properties;
use crate::versions::{Engine, Event, Source};

/// Adds the history tables to a session. The session's catalogs, tables and object stores keep working.
///
/// After this, plain `ctx.sql` understands `CREATE EXTERNAL TABLE … STORED AS ICEBERG`,
/// `SET iceberg.…`, the names `t.refs`, `ns.t.refs` and `cat.ns.t$refs`, and the `iceberg_…`
/// functions. It reads nothing, and calling it again returns a handle to the same registration.
///
/// Call it after anything that replaces the session's catalog list, such as `enable_url_table`,
/// and before preparing statements, which DataFusion forgets when a session's rules change.
pub fn register(ctx: &SessionContext) -> Result<IcebergHistory> {
    let state_ref = ctx.state_ref();
    let mut state = state_ref.write();
    if let Some(names) = state.config().get_extension::<Names>() {
        return Ok(IcebergHistory { ctx: ctx.clone(), names });
    }
    let engine = Arc::new(Engine::new(Arc::clone(&state.runtime_env().object_store_registry)));
    let names = Arc::new(Names::new(&engine, &state, Arc::downgrade(&state_ref)));
    let factory =
        factory::Factory::new(&names, state.table_factories().get(factory::FILE_TYPE).cloned());

    let mut builder = SessionStateBuilder::new_from_existing(state.clone());
    if let Some(config) = builder.config() {
        config.set_extension(Arc::clone(&names));
        config.options_mut().extensions.insert(Settings::new(&engine));
    }
    *state = builder
        .with_session_id(state.session_id().to_owned())
        .with_catalog_list(Arc::new(CatalogList(Arc::clone(&names))))
        .with_table_factory(factory::FILE_TYPE.into(), Arc::new(factory))
        .with_physical_optimizer_rule(Arc::new(optimizer::ShareAndNarrowScans))
        .build();
    drop(state);
    functions::register(ctx, &engine);
    Ok(IcebergHistory { ctx: ctx.clone(), names })
}

/// A session with the history tables, as [`register`] returns it. Clones share everything.
#[derive(Clone)]
pub struct IcebergHistory {
    ctx: SessionContext,
    names: Arc<Names>,
}

impl std::fmt::Debug for IcebergHistory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("IcebergHistory").finish_non_exhaustive()
    }
}

impl IcebergHistory {
    /// Runs one statement as `SessionContext::sql` does, with what that cannot offer: names of four
    /// or more parts (`prod.analytics.trades.refs`), and listings that include attached catalogs.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        let state = self.ctx.state();
        self.execute(state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?).await
    }

    /// As [`sql`](Self::sql), for a statement that is already parsed.
    pub async fn execute(&self, mut statement: Statement) -> Result<DataFrame> {
        // DataFusion resets only its own settings.
        if let Statement::Reset(ResetStatement::Variable(variable)) = &statement
            && let Some(name) = rewrite::setting_name(variable)
        {
            return self.ctx.sql(&settings::reset_statement(&name)?).await;
        }
        self.rewrite(&mut statement);
        let state = self.ctx.state();
        let references = state.resolve_table_references(&statement).unwrap_or_default();
        if rewrite::lists_tables(&statement, &references) {
            let engine = &self.names.engine;
            let catalogs = engine.catalogs.all();
            let failures =
                futures::future::join_all(catalogs.iter().map(|catalog| catalog.refresh_names()))
                    .await;
            failures.into_iter().flatten().for_each(|error| engine.emit(&Event::Skipped(error)));
        }
        match state.statement_to_plan(statement).await {
            Ok(
                plan @ LogicalPlan::Ddl(
                    DdlStatement::CreateCatalogSchema(_)
                    | DdlStatement::CreateCatalog(_)
                    | DdlStatement::CreateMemoryTable(_)
                    | DdlStatement::CreateView(_),
                ),
            ) => names::without_stand_ins(self.ctx.execute_logical_plan(plan)).await,
            Ok(plan) => {
                if let LogicalPlan::Ddl(DdlStatement::DropTable(drop)) = &plan {
                    mistakes::check_drop(&self.ctx, &drop.name).await?;
                }
                self.ctx.execute_logical_plan(plan).await
            }
            Err(error) => Err(mistakes::explain(&self.ctx, references, error).await),
        }
    }

    /// Rewrites `cat.ns.t.refs`, which DataFusion refuses, to `cat.ns."t$refs"`. For a host that
    /// plans statements itself.
    pub fn rewrite(&self, statement: &mut Statement) {
        let normalize =
            self.ctx.state_ref().read().config_options().sql_parser.enable_ident_normalization;
        rewrite::shorten_names(statement, normalize);
    }

    /// Gives the table at `location`, a folder or a metadata file, a name. It reads nothing.
    ///
    /// If the session has, or later gets, a provider of its own under that name, data queries
    /// reach that provider and `name.refs` reaches this table's history.
    ///
    /// # Errors
    ///
    /// If the location cannot be parsed, or the name's schema does not exist.
    pub fn register_table(&self, name: impl Into<TableReference>, location: &str) -> Result<()> {
        let name = name.into();
        let source = Source::at(location, Properties::default())?;
        let state = self.ctx.state();
        state.schema_for_ref(name.clone())?;
        self.names.name_table(name, state.config_options(), source);
        Ok(())
    }

    /// Attaches a catalog, as `SET iceberg.catalog.<name>.<key>` does for each of `properties`.
    /// It does no I/O: a wrong property shows when the catalog is first used.
    ///
    /// ```
    /// # let ctx = datafusion::prelude::SessionContext::new();
    /// let history = datafusion_iceberg_history::register(&ctx)?;
    /// history.attach_catalog("prod", [("uri", "thrift://localhost:9083"), ("s3.region", "eu-west-1")]);
    /// # Ok::<(), datafusion::error::DataFusionError>(())
    /// ```
    pub fn attach_catalog(
        &self,
        name: &str,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) {
        for (key, value) in properties {
            self.names.engine.catalogs.set(name, key.as_ref(), value.as_ref());
        }
    }

    /// Attaches a catalog of your own, in place of any of that name. Storage properties can be
    /// added afterwards with [`attach_catalog`](Self::attach_catalog).
    pub fn attach_custom_catalog(&self, name: &str, catalog: Arc<dyn Catalog>) {
        self.names.engine.catalogs.attach(name, Properties::default(), Some(catalog));
    }

    /// Attaches the catalogs of `.pyiceberg.yaml` and of `PYICEBERG_CATALOG__*` variables.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is not YAML.
    #[cfg(feature = "pyiceberg-config")]
    pub fn attach_pyiceberg_catalogs(&self) -> Result<()> {
        for (name, properties) in crate::catalog::pyiceberg::catalogs()? {
            self.attach_catalog(&name, properties.iter());
        }
        Ok(())
    }

    /// Sends the session's warnings and progress to `listener` instead of the `log` crate.
    /// It is called from the query's tasks, and must not block.
    pub fn on_event(&self, listener: impl Fn(&Event) + Send + Sync + 'static) {
        self.names.engine.listen(Arc::new(listener));
    }
}
