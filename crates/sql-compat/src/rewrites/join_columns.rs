//! Finds the columns of the tables in a join with `USING` or `NATURAL`.
//!
//! A table may be a `WITH` query or lateral, so only the planner knows them. It is given a copy of
//! the statement in which each such `FROM` is a marked list, and is stopped at the first of them.

use std::ops::ControlFlow;
use std::sync::Arc;

use concord_error::{Error, Result, error};
use datafusion::common::{Column, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    Join, JoinConstraint, JoinOperator, Select, SetExpr, Statement, TableAlias, TableFactor,
    TableWithJoins, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use parking_lot::Mutex;

use crate::tree::table_alias;

/// A marked list is named by this and the number of its `SELECT`.
const LIST_PREFIX: &str = "#join ";
/// The column that follows those of each table in a list.
const SEPARATOR: &str = "#end";

/// The columns in the `FROM` clause of one `SELECT`.
#[derive(Debug)]
pub struct FoundColumns {
    /// The place of the `SELECT` among those that have such a join, innermost first.
    pub select_number: usize,
    /// The columns of each table, in the order of the clause.
    pub tables: Vec<Vec<Column>>,
}

/// The `ON`, `USING` or `NATURAL` of a join, if its kind has one.
pub fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator as J;
    match operator {
        J::Join(on) | J::Inner(on) | J::FullOuter(on) => Some(on),
        J::Left(on) | J::LeftOuter(on) | J::LeftSemi(on) | J::LeftAnti(on) => Some(on),
        J::Right(on) | J::RightOuter(on) | J::RightSemi(on) | J::RightAnti(on) => Some(on),
        _ => None,
    }
}

/// Whether an item of a `FROM` clause has a join with `USING` or `NATURAL`.
pub fn shares_columns(item: &mut TableWithJoins) -> bool {
    let within = |table: &mut TableFactor| match table {
        TableFactor::NestedJoin { table_with_joins, .. } => shares_columns(table_with_joins),
        _ => false,
    };
    let shares = |join: &mut Join| {
        let constraint = constraint(&mut join.join_operator);
        matches!(constraint, Some(JoinConstraint::Using(_) | JoinConstraint::Natural))
            || within(&mut join.relation)
    };
    within(&mut item.relation) || item.joins.iter_mut().any(shares)
}

/// Gives an alias to each subquery in such a join, and turns such a join that has an alias into a
/// subquery. Returns whether the statement has such a join.
pub fn name_tables(statement: &mut Statement) -> Result<bool> {
    #[derive(Default)]
    struct Namer {
        subqueries: usize,
        has_join: bool,
    }
    impl VisitorMut for Namer {
        type Break = Error;

        fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
            let TableFactor::NestedJoin { table_with_joins: join, alias: name @ Some(_) } = table
            else {
                return ControlFlow::Continue(());
            };
            if shares_columns(join) {
                let mut derived = parse_table("(SELECT *)")?;
                if let TableFactor::Derived { subquery, alias, .. } = &mut derived
                    && let SetExpr::Select(select) = &mut *subquery.body
                {
                    select.from = vec![TableWithJoins::clone(join)];
                    *alias = name.take();
                }
                *table = derived;
            }
            ControlFlow::Continue(())
        }

        fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
            if select.from.iter_mut().any(shares_columns) {
                self.has_join = true;
                for table in select.from.iter_mut().flat_map(joined_tables) {
                    if let TableFactor::Derived { alias: name @ None, .. } = table {
                        self.subqueries += 1;
                        *name = Some(table_alias(format!("#subquery {}", self.subqueries)));
                    }
                }
            }
            ControlFlow::Continue(())
        }
    }
    let mut namer = Namer::default();
    statement.visit(&mut namer).break_value().map_or(Ok(namer.has_join), Err)
}

/// Finds the columns of the first such `SELECT` that the planner reaches, if any is left.
pub async fn find_next(
    statement: &Statement,
    state: &SessionState,
) -> Result<Option<FoundColumns>, DataFusionError> {
    let mut marked = statement.clone();
    let mut marker = Marker(0);
    if let ControlFlow::Break(error) = marked.visit(&mut marker) {
        return Err(external(error));
    }
    if marker.0 == 0 {
        return Ok(None);
    }
    super::marks::mark(&mut marked).map_err(external)?;
    let recorder = Arc::new(Recorder::default());
    let mut state = state.clone();
    state.register_relation_planner(recorder.clone())?;
    let plan = state.statement_to_plan(DataFusionStatement::Statement(Box::new(marked))).await;
    match recorder.0.lock().take() {
        Some(found) => Ok(Some(found)),
        None => plan.map(|_| None),
    }
}

/// Wraps one of our errors, so that it can travel with those of the planner.
pub fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Replaces each such `FROM` by a marked cross join of its tables, with a separator between them.
/// Counts the `SELECT`s that it has marked.
struct Marker(usize);

impl VisitorMut for Marker {
    type Break = Error;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if !select.from.iter_mut().any(shares_columns) {
            return ControlFlow::Continue(());
        }
        let end =
            |at: usize| parse_table(&format!("(SELECT 1 AS \"{SEPARATOR}\") \"{SEPARATOR} {at}\""));
        let mut list = TableWithJoins { relation: end(0)?, joins: Vec::new() };
        for (table, at) in select.from.iter_mut().flat_map(joined_tables).zip(1..) {
            for relation in [table.clone(), end(at)?] {
                let join_operator = JoinOperator::CrossJoin(JoinConstraint::None);
                list.joins.push(Join { relation, global: false, join_operator });
            }
        }
        let alias = Some(table_alias(format!("{LIST_PREFIX}{}", self.0)));
        let relation = TableFactor::NestedJoin { table_with_joins: Box::new(list), alias };
        select.from = vec![TableWithJoins { relation, joins: Vec::new() }];
        self.0 += 1;
        ControlFlow::Continue(())
    }
}

/// Records the columns of the first marked list, and then fails the plan to stop it.
#[derive(Debug, Default)]
struct Recorder(Mutex<Option<FoundColumns>>);

impl RelationPlanner for Recorder {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        let number = |name: &TableAlias| name.name.value.strip_prefix(LIST_PREFIX)?.parse().ok();
        if let TableFactor::NestedJoin { alias, .. } = &mut relation
            && let Some(select_number) = alias.as_ref().and_then(number)
        {
            *alias = None;
            let columns = context.plan(relation)?.schema().columns();
            let tables = columns.split(|column| column.name == SEPARATOR).skip(1).map(Vec::from);
            self.0.lock().get_or_insert(FoundColumns { select_number, tables: tables.collect() });
            return plan_err!("the columns have been found");
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

/// The tables of an item of a `FROM` clause, from left to right.
fn joined_tables(item: &mut TableWithJoins) -> Vec<&mut TableFactor> {
    let joined = item.joins.iter_mut().map(|join| &mut join.relation);
    let within = |table| match table {
        &mut TableFactor::NestedJoin { ref mut table_with_joins, alias: None } => {
            joined_tables(table_with_joins)
        }
        table => vec![table],
    };
    [&mut item.relation].into_iter().chain(joined).flat_map(within).collect()
}

fn parse_table(sql: &str) -> ControlFlow<Error, TableFactor> {
    match Parser::new(&GenericDialect).try_with_sql(sql).and_then(|mut p| p.parse_table_factor()) {
        Ok(table) => ControlFlow::Continue(table),
        Err(cause) => ControlFlow::Break(error!(Internal, "{cause}")),
    }
}
