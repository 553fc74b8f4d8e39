//! Finds the tables and table functions that a statement reads.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{ObjectName, Query, Statement, TableFactor, Visit, Visitor};

use crate::names::{DATABASE, VIEW_SCHEMA, name_parts, normalize};

/// The names in a statement's `FROM` clauses.
#[derive(Debug, Default)]
pub struct Reads {
    /// The parts of each table's name, without the bare names that a `WITH` of the statement
    /// defines.
    pub tables: BTreeSet<Vec<String>>,
    /// The table functions, without their schemas.
    pub functions: BTreeSet<String>,
    /// The names that `WITH` defines.
    defined: BTreeSet<String>,
}

impl Reads {
    /// Collects the names from a statement and all its subqueries.
    pub fn new(statement: &Statement) -> Self {
        let mut reads = Self::default();
        let _ = statement.visit(&mut reads);
        reads
    }

    /// The names that may be those of views.
    pub fn views(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().filter_map(|parts| match &parts[..] {
            [name] => Some(name.as_str()),
            [schema, name] if schema == VIEW_SCHEMA => Some(name),
            [database, schema, name] if database == DATABASE && schema == VIEW_SCHEMA => Some(name),
            _ => None,
        })
    }
}

impl Visitor for Reads {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let Some(with) = &query.with else { return ControlFlow::Continue(()) };
        for table in &with.cte_tables {
            let name = normalize(&table.alias.name);
            // Inside its own definition, the name of a plain `WITH` table is the outer one's.
            let hides_a_table =
                !with.recursive && table.query.visit(&mut FindTable(&name)).is_break();
            if !hides_a_table {
                self.defined.insert(name);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        match table {
            TableFactor::Table { name, args: None, .. } => {
                let parts = name_parts(name);
                if !matches!(&parts[..], [name] if self.defined.contains(name)) {
                    self.tables.insert(parts);
                }
            }
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => {
                self.functions.extend(name_parts(name).pop());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Breaks at a table of this bare name.
struct FindTable<'a>(&'a str);

impl Visitor for FindTable<'_> {
    type Break = ();

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        if name_parts(name) == [self.0] {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}
