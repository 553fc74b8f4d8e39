//! Finds the calls that make a query a check: of `recon_assert`, and of the functions that list
//! differences. A view counts as its text would.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use concord_checks::FUNCTIONS;
use concord_sql_compat::Reads;
use concord_sql_compat::names::name_parts;
use concord_sql_compat::tree::{arguments, function_name, string_constant};
use concord_udfs::ASSERT;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, Statement, TableFactor, Visit, Visitor};

use crate::session::{Session, ViewScope};
use crate::syntax::parse_query;

/// The options through which a call can get a `max_diffs`.
const LIMITING_OPTIONS: [&str; 2] = ["max_diffs", "pair"];

/// A call of `recon_assert`, known by its message where that is a constant.
pub type Assertion = Option<String>;

/// What a query calls, itself and through its views.
#[derive(Debug, Default)]
pub struct Calls {
    /// The assertions in the query's text.
    pub assertions: Vec<Assertion>,
    pub assertions_in_views: Vec<Assertion>,
    /// It calls a function of which any row is a difference.
    pub reads_differences: bool,
    /// Some of those differences reach the result through no query or view that asserts.
    pub reads_unasserted_differences: bool,
    /// `max_diffs` may end some of those differences early.
    pub may_be_cut_short: bool,
}

impl Calls {
    /// Looks through a query and its views. `EXPLAIN` gives none of its rows, so it calls nothing.
    pub fn find(query: &Statement, session: &Session) -> Self {
        let mut calls = Self::default();
        if !matches!(query, Statement::Query(_)) {
            return calls;
        }
        let mut pending = Vec::new();
        calls.assertions = calls.add_query(query, ViewScope::Session, false, &mut pending);
        let mut visited = BTreeSet::new();
        let mut by_view = BTreeMap::new();
        while let Some(read) = pending.pop() {
            // A view that is missing or does not parse fails when the query is planned.
            if visited.insert(read.clone())
                && let Ok(Some(view)) = session.view(&read.name, read.scope)
                && let Ok(query) = parse_query(&view.sql)
            {
                let scope = ViewScope::inside(&view);
                let assertions = calls.add_query(&query, scope, read.is_asserted, &mut pending);
                by_view.insert((read.name, scope), assertions);
            }
        }
        calls.assertions_in_views = by_view.into_values().flatten().collect();
        calls
    }

    pub fn asserts(&self) -> bool {
        !self.assertions.is_empty() || !self.assertions_in_views.is_empty()
    }

    /// Takes in the text of one query, adds the views that it reads to `views`, and gives its
    /// assertions. `is_asserted` says that a query above it asserts.
    fn add_query(
        &mut self,
        query: &Statement,
        scope: ViewScope,
        is_asserted: bool,
        views: &mut Vec<ViewRead>,
    ) -> Vec<Assertion> {
        let mut written = WrittenCalls::default();
        let _ = query.visit(&mut written);
        let is_asserted = is_asserted || !written.assertions.is_empty();
        self.reads_differences |= written.reads_differences;
        self.reads_unasserted_differences |= written.reads_differences && !is_asserted;
        self.may_be_cut_short |= written.may_be_cut_short;
        let reads = Reads::new(query);
        views.extend(reads.views().map(|name| ViewRead { name: name.into(), scope, is_asserted }));
        written.assertions
    }
}

/// A view, and whether a query between it and the result asserts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ViewRead {
    name: String,
    scope: ViewScope,
    is_asserted: bool,
}

/// The calls in the text of one query.
#[derive(Default)]
struct WrittenCalls {
    assertions: Vec<Assertion>,
    reads_differences: bool,
    may_be_cut_short: bool,
}

impl Visitor for WrittenCalls {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if function_name(expr).as_deref() == Some(ASSERT) {
            let message = arguments(expr).get(1).and_then(|message| string_constant(message));
            self.assertions.push(message.map(Into::into));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        let (name, arguments) = match table {
            TableFactor::Table { name, args: Some(call), .. } => (name, &call.args),
            TableFactor::Function { name, args, .. } => (name, args),
            _ => return ControlFlow::Continue(()),
        };
        // A check is found in any case, even when its name is quoted.
        let name = name_parts(name).pop().unwrap_or_default().to_lowercase();
        if FUNCTIONS.iter().any(|function| function.name == name && function.lists_differences()) {
            self.reads_differences = true;
            self.may_be_cut_short |= arguments.iter().any(is_limiting_option);
        }
        ControlFlow::Continue(())
    }
}

fn is_limiting_option(argument: &FunctionArg) -> bool {
    match argument {
        FunctionArg::Named { name, .. }
        | FunctionArg::ExprNamed { name: Expr::Identifier(name), .. } => {
            LIMITING_OPTIONS.iter().any(|option| name.value.eq_ignore_ascii_case(option))
        }
        _ => false,
    }
}
