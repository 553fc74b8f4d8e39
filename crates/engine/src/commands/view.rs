//! `CREATE VIEW`, `DROP VIEW` and `SHOW VIEWS`.

use std::sync::Arc;

use concord_error::{Result, error};
use concord_federation::RunContext;
use concord_sql_compat::names::VIEW_SCHEMA;
use concord_sql_compat::{Reads, parameters};
use datafusion::sql::sqlparser::ast;

use super::Removal;
use crate::engine::Engine;
use crate::outcome::Outcome;
use crate::plan::Planner;
use crate::saved::View;
use crate::session::Session;
use crate::statement::{Command, Kind};
use crate::syntax::{Creation, Words, parse_query};

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    if words.take("DROP VIEW") {
        let removal = Removal { if_exists: words.take("IF EXISTS"), name: view_name(words)? };
        let cascade = words.take_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE");
        return Ok(Some(Kind::command(DropView { removal, cascade })));
    }
    let Some(creation) = words.create("VIEW") else { return super::show(words, "views") };
    let name = view_name(words)?;
    let names = if words.clone().take("(") { words.list()? } else { Vec::new() };
    let column_names = names.into_iter().map(|mut name| name.name()).collect::<Result<_>>()?;
    words.expect("AS")?;
    let sql = words.remaining_text().to_owned();
    let query = words.query()?;
    if !matches!(query, ast::Statement::Query(_)) || parameters::count(&query)? > 0 {
        return Err(error!(Syntax, "a view must be a query without parameters"));
    }
    let view = View { sql, column_names, columns: Vec::new() };
    Ok(Some(Kind::command(CreateView { creation, name, view })))
}

fn view_name(words: &mut Words) -> Result<String> {
    match &words.dotted_name()?[..] {
        [name] => Ok(name.clone()),
        [schema, name] if schema == VIEW_SCHEMA => Ok(name.clone()),
        _ => Err(error!(InvalidArgument, "views live in the schema \"{VIEW_SCHEMA}\"")),
    }
}

struct CreateView {
    creation: Creation,
    name: String,
    view: View,
}

impl Command for CreateView {
    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.name;
        let _definitions = engine.definitions.lock().await;
        // A restart must not depend on the view's sources being up.
        let is_unchanged = session.is_init_script()
            && engine.store.get::<View>(name)?.is_some_and(|saved| {
                saved.sql == self.view.sql && saved.column_names == self.view.column_names
            });
        if !is_unchanged && self.creation.should_save::<View>(name, session, run)? {
            let plan = Planner::new(session, run).plan_view(name, &self.view).await?;
            let fields = plan.schema().fields().iter();
            let columns = fields.map(|field| (field.name().clone(), field.data_type().to_string()));
            engine.store.put(name, &View { columns: columns.collect(), ..self.view.clone() })?;
        }
        Ok(Outcome::done("CREATE VIEW"))
    }
}

struct DropView {
    removal: Removal,
    cascade: bool,
}

impl Command for DropView {
    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.removal.name;
        let _definitions = engine.definitions.lock().await;
        let dependents = dependents(engine, name)?;
        if let (Some(dependent), false) = (dependents.first(), self.cascade) {
            return Err(error!(
                ObjectInUse,
                "cannot drop view \"{name}\" because view \"{dependent}\" reads it"
            )
            .with_hint("DROP VIEW … CASCADE drops the views that read it too."));
        }
        for dependent in dependents.iter().rev() {
            engine.store.delete::<View>(dependent)?;
            run.notice(format!("drop cascades to view \"{dependent}\""));
        }
        self.removal.apply::<View>(session, run)
    }
}

/// The views that read a view, directly or through others.
fn dependents(engine: &Engine, name: &str) -> Result<Vec<String>> {
    let mut others = Vec::new();
    for (other, view) in engine.store.list::<View>()? {
        others.push((other, Reads::new(&parse_query(&view.sql)?)));
    }
    let mut found = vec![name.to_owned()];
    while let Some((next, _)) = others.iter().find(|(other, reads)| {
        !found.contains(other) && reads.views().any(|read| found.iter().any(|name| name == read))
    }) {
        found.push(next.clone());
    }
    Ok(found.split_off(1))
}
