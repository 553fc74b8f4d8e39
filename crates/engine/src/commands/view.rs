//! `CREATE [TEMPORARY] VIEW`, `DROP VIEW` and `SHOW VIEWS`.

use std::sync::Arc;

use concord_error::{Result, error};
use concord_federation::RunContext;
use concord_sql_compat::names::VIEW_SCHEMA;
use concord_sql_compat::{Reads, parameters};
use datafusion::sql::sqlparser::ast;

use super::Removal;
use crate::limits::MAX_TEMPORARY_VIEWS;
use crate::outcome::Outcome;
use crate::plan::Planner;
use crate::saved::{Temporary, View};
use crate::session::{Session, ViewScope};
use crate::statement::{Command, Kind};
use crate::syntax::{Creation, Words, parse_query};

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    if words.take("DROP VIEW") {
        let removal = Removal { if_exists: words.take("IF EXISTS"), name: view_name(words)? };
        let cascade = words.take_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE");
        return Ok(Some(Kind::command(DropView { removal, cascade })));
    }
    let temporary = words.create("TEMPORARY VIEW").or_else(|| words.create("TEMP VIEW"));
    let Some(creation) = temporary.or_else(|| words.create("VIEW")) else {
        return super::show(words, "views");
    };
    let name = view_name(words)?;
    let names = if words.clone().take("(") { words.list()? } else { Vec::new() };
    let column_names = names.into_iter().map(|mut name| name.name()).collect::<Result<_>>()?;
    words.expect("AS")?;
    let sql = words.remaining_text().to_owned();
    let query = words.query()?;
    if !matches!(query, ast::Statement::Query(_)) || parameters::count(&query)? > 0 {
        return Err(error!(Syntax, "a view must be a query without parameters"));
    }
    let view = View { sql, column_names, columns: Vec::new(), temporary: None };
    let create = CreateView { creation, name, view };
    Ok(Some(match temporary {
        Some(_) => Kind::command(CreateTemporaryView(create)),
        None => Kind::command(create),
    }))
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
    fn fits_draft(&self) -> bool {
        true
    }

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

/// Makes a view that only its session sees, and that has no more rights than the session.
struct CreateTemporaryView(CreateView);

impl Command for CreateTemporaryView {
    fn needs_admin(&self) -> bool {
        false
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let CreateView { creation, name, view } = &self.0;
        let is_taken = session.state().temporary_views.contains_key(name);
        match creation {
            Creation::New if is_taken => {
                return Err(error!(DuplicateObject, "view \"{name}\" already exists")
                    .with_hint("CREATE OR REPLACE TEMPORARY VIEW replaces it."));
            }
            Creation::IfNotExists if is_taken => {
                run.notice(format!("view \"{name}\" already exists, skipping"));
                return Ok(Outcome::done("CREATE VIEW"));
            }
            _ => {}
        }
        let search_path = session.state().settings.search_path();
        let _memory = Arc::new(session.reserve(view.sql.len())?);
        let view = View { temporary: Some(Temporary { search_path, _memory }), ..view.clone() };
        if Reads::new(&parse_query(&view.sql)?).views().any(|read| read == name) {
            return Err(error!(InvalidArgument, "view \"{name}\" reads itself")
                .with_detail("A temporary view hides whatever else has its name."));
        }
        Planner::new(session, run).plan_view(name, &view).await?;
        let views = &mut session.state().temporary_views;
        if views.len() >= MAX_TEMPORARY_VIEWS && !views.contains_key(name) {
            return Err(error!(
                LimitExceeded,
                "session has {MAX_TEMPORARY_VIEWS} temporary views already"
            ));
        }
        views.insert(name.clone(), view);
        Ok(Outcome::done("CREATE VIEW"))
    }
}

struct DropView {
    removal: Removal,
    cascade: bool,
}

impl Command for DropView {
    fn fits_draft(&self) -> bool {
        true
    }

    /// Only for a saved view, which is not known until it runs.
    fn needs_admin(&self) -> bool {
        false
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.removal.name;
        let is_temporary = session.state().temporary_views.contains_key(name);
        let is_saved = engine.store.get::<View>(name)?.is_some();
        if !is_temporary && !is_saved && self.removal.if_exists {
            run.notice(format!("view \"{name}\" does not exist, skipping"));
            return Ok(Outcome::done("DROP VIEW"));
        }
        let (scope, _definitions) = if is_temporary {
            (ViewScope::Session, None)
        } else {
            session.begin_admin_command()?;
            (ViewScope::Saved, Some(engine.definitions.lock().await))
        };
        let dependents = dependents(session, (name.clone(), scope))?;
        if let (Some((dependent, _)), false) = (dependents.first(), self.cascade) {
            return Err(error!(
                ObjectInUse,
                "cannot drop view \"{name}\" because view \"{dependent}\" reads it"
            )
            .with_hint("DROP VIEW … CASCADE drops the views that read it too."));
        }
        for (dependent, scope) in dependents.iter().rev() {
            if *scope == ViewScope::Saved {
                engine.store.delete::<View>(dependent)?;
            } else {
                session.state().temporary_views.remove(dependent);
            }
            run.notice(format!("drop cascades to view \"{dependent}\""));
        }
        if is_temporary {
            session.state().temporary_views.remove(name);
            return Ok(Outcome::done("DROP VIEW"));
        }
        self.removal.apply::<View>(session, run)
    }
}

/// A view's name, and the scope inside it, which tells a temporary view from a saved one.
type ViewId = (String, ViewScope);

/// The saved views and the session's temporary ones that read a view, directly or through others.
fn dependents(session: &Session, view: ViewId) -> Result<Vec<ViewId>> {
    let temporary = session.state().temporary_views.clone();
    let mut others = Vec::new();
    for (name, other) in session.engine.store.list::<View>()?.into_iter().chain(temporary.clone()) {
        let scope = ViewScope::inside(&other);
        let find = |read: &str| {
            let is_temporary = scope == ViewScope::Session && temporary.contains_key(read);
            (read.to_owned(), if is_temporary { ViewScope::Session } else { ViewScope::Saved })
        };
        let reads: Vec<ViewId> = Reads::new(&parse_query(&other.sql)?).views().map(find).collect();
        others.push(((name, scope), reads));
    }
    let mut found = vec![view];
    while let Some((next, _)) = others.iter().find(|(other, reads)| {
        !found.contains(other) && reads.iter().any(|read| found.contains(read))
    }) {
        found.push(next.clone());
    }
    Ok(found.split_off(1))
}
