//! Feeds [`concord_pg_catalog`] with the engine's objects and a session's settings.
//!
//! Browsing never plans a view or scans a source.

mod functions;

use std::sync::Arc;

use arrow::datatypes::Field;
use concord_error::{Error, Result};
use concord_federation::RunContext;
use concord_pg_catalog::{CatalogQuery, Client, Contents, Relation, Translation};
use concord_sql_compat::names::{DATABASE, VIEW_SCHEMA};
use datafusion::sql::sqlparser::ast;

use crate::engine::Engine;
use crate::saved::{Role, User, View};
use crate::session::Session;
use crate::system;

pub use functions::NATIVE_QUERY;

/// Prepares a query that reads only the catalog, over the objects as they are now.
pub async fn prepare(
    query: ast::Statement,
    session: &Session,
    run: &RunContext,
) -> Result<CatalogQuery> {
    let translation = Translation::new(query)?;
    let engine = &session.engine;
    engine.listings.refresh(&engine.sources.all(), &engine.activity, run).await;
    // Both numbers only grow, so their sum grows whenever either does.
    let version = engine.store.changes() + engine.listings.version();
    let snapshot = engine.catalog.snapshot(version, || contents(engine)).await?;
    CatalogQuery::prepare(translation, &snapshot, client(session), &run.cancel)
}

impl Session {
    /// The tables of the sources, the views, and the tables of the schema `concord`.
    pub async fn relations(&self) -> Result<Vec<Arc<Relation>>> {
        self.role()?;
        let engine = &self.engine;
        engine.listings.refresh(&engine.sources.all(), &engine.activity, &self.new_run()).await;
        relations(engine)
    }

    /// The sources that the last call of [`Self::relations`] could not list, each with the reason.
    pub fn listing_failures(&self) -> Vec<(String, Error)> {
        self.engine.listings.failures()
    }
}

fn client(session: &Session) -> Client {
    let settings = &session.state().settings;
    Client { search_path: settings.search_path(), settings: settings.all() }
}

fn contents(engine: &Arc<Engine>) -> Result<Contents> {
    let relations = relations(engine)?;
    let users = engine.store.list::<User>()?.into_iter().map(|(name, user)| {
        concord_pg_catalog::User { name, is_superuser: user.role == Role::Admin }
    });
    Ok(Contents {
        schemas: engine.sources.all().iter().map(|source| source.name().into()).collect(),
        relations,
        users: users.collect(),
        functions: functions::functions(),
    })
}

fn relations(engine: &Arc<Engine>) -> Result<Vec<Arc<Relation>>> {
    let mut relations = engine.listings.relations();
    for (name, view) in engine.store.list::<View>()? {
        let relation = Relation::new(VIEW_SCHEMA, &name, view.fields());
        relations.push(Arc::new(Relation {
            is_view: true,
            definition: Some(view.sql),
            ..relation
        }));
    }
    for (name, provide) in system::TABLES {
        let fields =
            provide(engine)?.schema().fields().iter().map(|field| Field::clone(field)).collect();
        relations.push(Arc::new(Relation::new(DATABASE, name, fields)));
    }
    Ok(relations)
}
