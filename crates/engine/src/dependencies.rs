//! The sources, views and pairs that a query depends on, found in its text.
//!
//! It may find too many: a name that turns out not to be a source's can only make a run wait when
//! it need not.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use concord_checks::Pair;
use concord_error::Result;
use concord_federation::names;
use concord_monitors::Monitor;
use concord_sql_compat::Reads;
use concord_sql_compat::names::{DATABASE, VIEW_SCHEMA, name_parts, normalize};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, TableFactor, Visit, Visitor, visit_expressions,
};

use crate::engine::Engine;
use crate::saved::{SavedPair, View};
use crate::syntax::parse_side;

/// The functions that compare all the rows and columns of a pair.
const CONTENT_FUNCTIONS: [&str; 4] =
    ["reconcile", "reconcile_content", "reconcile_diff", "reconcile_explain"];

/// The names of the sources that a query reads. They are in lower case, since a check finds a
/// source in any case.
pub fn sources_read_by(engine: &Engine, query: &str) -> BTreeSet<String> {
    named_by(engine, query).sources
}

/// The column names and SQL of the saved views that a side is or reads, and of those beneath them.
pub fn view_definitions(engine: &Engine, side: &str) -> Vec<String> {
    let mut search = Search::new(engine);
    match names::is_query(side) {
        true => search.query(side),
        false => search.table(&names::split(side)),
    }
    let definition = |view: View| format!("({}) {}", view.column_names.join(", "), view.sql);
    search.views.into_values().map(definition).collect()
}

/// What a query's text names. Sources and pairs are in lower case.
pub struct Named {
    pub sources: BTreeSet<String>,
    pub pairs: BTreeSet<String>,
    /// The pairs whose rows it compares, and not just their schemas or a metric.
    pub compared_pairs: BTreeSet<String>,
    /// It has a check that is given its sides in place of a pair.
    pub has_other_checks: bool,
}

/// The sources and pairs that a query names, also through its views.
pub fn named_by(engine: &Engine, query: &str) -> Named {
    let mut search = Search::new(engine);
    search.query(query);
    let Search { sources, pairs, compared_pairs, has_other_checks, .. } = search;
    Named { sources, pairs, compared_pairs, has_other_checks }
}

/// The monitors that name a pair, or that compare the sources or schemas which hold its tables.
pub fn monitors_using(engine: &Engine, pair: &Pair) -> Result<Vec<String>> {
    let uses_pair = |monitor: &Monitor| {
        let mut search = Search::new(engine);
        monitor.checks.iter().for_each(|check| search.query(&check.query));
        let holds_tables = |[source, target]: &[String; 2]| {
            may_hold(source, &pair.source) && may_hold(target, &pair.target)
        };
        search.pairs.contains(&pair.name.to_lowercase()) || search.schemas.iter().any(holds_tables)
    };
    let monitors = engine.store.list::<Monitor>()?.into_iter();
    Ok(monitors.filter(|(_, monitor)| uses_pair(monitor)).map(|(name, _)| name).collect())
}

/// Whether `source` or `source.schema` may hold a table. Only the server knows the default schema.
fn may_hold(schema: &str, table: &str) -> bool {
    let mut table_path = names::split(table);
    table_path.pop();
    let is_same = |(a, b): (&String, &String)| a.eq_ignore_ascii_case(b);
    !table_path.is_empty() && names::split(schema).iter().zip(&table_path).all(is_same)
}

struct Search<'a> {
    engine: &'a Engine,
    sources: BTreeSet<String>,
    /// Those that have been looked into, by name.
    views: BTreeMap<String, View>,
    /// The values of `pair =>`, in lower case.
    pairs: BTreeSet<String>,
    /// Those of them that are given to one of [`CONTENT_FUNCTIONS`].
    compared_pairs: BTreeSet<String>,
    has_other_checks: bool,
    /// The two sides of each call that compares whole sources or schemas.
    schemas: Vec<[String; 2]>,
}

impl<'a> Search<'a> {
    fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            sources: BTreeSet::new(),
            views: BTreeMap::new(),
            pairs: BTreeSet::new(),
            compared_pairs: BTreeSet::new(),
            has_other_checks: false,
            schemas: Vec::new(),
        }
    }

    fn query(&mut self, sql: &str) {
        // A query that does not parse reads nothing: it fails when it runs.
        let Ok((_, query)) = parse_side(sql) else { return };
        Reads::new(&query).tables.iter().for_each(|parts| self.table(parts));
        let _ = query.visit(self);
    }

    fn table(&mut self, parts: &[String]) {
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        match parts[..] {
            [name] | [VIEW_SCHEMA, name] | [DATABASE, VIEW_SCHEMA, name] => self.view(name),
            [DATABASE, _] | [] => {}
            [DATABASE, source, _] | [source, ..] => {
                self.sources.insert(source.to_lowercase());
            }
        }
    }

    /// Whole sources are compared by their bare names, so a name that is no view's is a source's.
    fn view(&mut self, name: &str) {
        let views = self.engine.store.names::<View>();
        match names::find(name, views.iter().map(String::as_str), "view") {
            Ok(Some(index)) if !self.views.contains_key(&views[index]) => {
                if let Ok(Some(view)) = self.engine.store.get::<View>(&views[index]) {
                    self.views.insert(views[index].clone(), view.clone());
                    self.query(&view.sql);
                }
            }
            Ok(Some(_)) => {}
            _ => {
                self.sources.insert(name.to_lowercase());
            }
        }
    }

    fn side(&mut self, side: &str) {
        if names::is_query(side) {
            self.query(side);
        } else if !side.contains('/') {
            self.table(&names::split(side));
        }
    }

    fn pair(&mut self, name: &str) {
        // A query that is one of its sides may name it again.
        if !self.pairs.insert(name.to_lowercase()) {
            return;
        }
        let pairs = self.engine.store.list::<SavedPair>().unwrap_or_default();
        for (_, SavedPair(pair)) in
            pairs.iter().filter(|(saved, _)| saved.eq_ignore_ascii_case(name))
        {
            self.side(&pair.source);
            self.side(&pair.target);
        }
    }
}

impl Visitor for Search<'_> {
    type Break = ();

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        let (name, arguments) = match table {
            TableFactor::Table { name, args: Some(arguments), .. } => (name, &arguments.args),
            TableFactor::Function { name, args, .. } => (name, args),
            _ => return ControlFlow::Continue(()),
        };
        let function = name_parts(name).pop().unwrap_or_default();
        if let ("reconcile_all" | "reconcile_pairs", [source, target, ..]) =
            (function.as_str(), &arguments[..])
            && let (FunctionArg::Unnamed(source), FunctionArg::Unnamed(target)) = (source, target)
        {
            self.schemas.push([source, target].map(|side| texts_in(side).concat()));
        }
        let sides = match function.as_str() {
            "native_query" => 1,
            name if name.starts_with("reconcile") => 2,
            _ => return ControlFlow::Continue(()),
        };
        for (place, argument) in arguments.iter().enumerate() {
            match argument {
                FunctionArg::Unnamed(value) if place < sides => {
                    self.has_other_checks |= function.starts_with("reconcile");
                    texts_in(value).iter().for_each(|side| self.side(side));
                }
                FunctionArg::Named { name, arg, .. }
                | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. }
                    if normalize(name) == "pair" =>
                {
                    for pair in texts_in(arg) {
                        self.pair(&pair);
                        if CONTENT_FUNCTIONS.contains(&function.as_str()) {
                            self.compared_pairs.insert(pair.to_lowercase());
                        }
                    }
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}

/// The strings of an argument: one, those of a list, or the first of a concatenation.
fn texts_in(argument: &FunctionArgExpr) -> Vec<String> {
    let mut texts = Vec::new();
    let _ = visit_expressions(argument, |expression| {
        if let Expr::Value(value) = expression {
            texts.extend(value.clone().into_string());
        }
        ControlFlow::<()>::Continue(())
    });
    if !matches!(argument, FunctionArgExpr::Expr(Expr::Array(_))) {
        texts.truncate(1);
    }
    texts
}
