//! Finds the columns of the tables in a join with `USING` or `NATURAL`.
//!
//! A table may be a `WITH` query or lateral, so only the planner knows them. It is given a copy of
//! the statement in which each such `FROM` is a marked list, and is stopped at the first of them.

use std::ops::ControlFlow;
use std::sync::Arc;

use concord_error::{Error, Result, error};
use concord_federation::from_datafusion;
use datafusion::common::{Column, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    Ident, Join, JoinConstraint, JoinOperator, Select, SetExpr, Statement, TableAlias, TableFactor,
    TableWithJoins, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use parking_lot::Mutex;

/// Before the number of a `SELECT`, it is the name of its list.
const LIST: &str = "#join ";
/// The column that follows those of each table in a list.
const END: &str = "#end";

/// The number of a `SELECT` among those that share columns, and the columns of each of its tables.
type Found = (usize, Vec<Vec<Column>>);

pub fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator as J;
    match operator {
        J::Join(on) | J::Inner(on) | J::FullOuter(on) => Some(on),
        J::Left(on) | J::LeftOuter(on) | J::LeftSemi(on) | J::LeftAnti(on) => Some(on),
        J::Right(on) | J::RightOuter(on) | J::RightSemi(on) | J::RightAnti(on) => Some(on),
        _ => None,
    }
}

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

/// Gives the subqueries in such joins names to be told apart by, and makes a subquery of such a
/// join that has a name. Returns whether the statement has such a join.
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
                    (select.from, *alias) = (vec![TableWithJoins::clone(join)], name.take());
                }
                *table = derived;
            }
            ControlFlow::Continue(())
        }

        fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
            if select.from.iter_mut().any(shares_columns) {
                self.has_join = true;
                for table in select.from.iter_mut().flat_map(tables_of) {
                    if let TableFactor::Derived { alias: name @ None, .. } = table {
                        self.subqueries += 1;
                        *name = Some(alias(format!("#subquery {}", self.subqueries)));
                    }
                }
            }
            ControlFlow::Continue(())
        }
    }
    let mut namer = Namer::default();
    statement.visit(&mut namer).break_value().map_or(Ok(namer.has_join), Err)
}

/// `None` when no `SELECT` is left that shares columns.
pub async fn of_next_select(statement: &Statement, state: &SessionState) -> Result<Option<Found>> {
    let (mut marked, mut marker) = (statement.clone(), Marker(0));
    marked.visit(&mut marker).break_value().map_or(Ok(()), Err)?;
    if marker.0 == 0 {
        return Ok(None);
    }
    let (mut state, recorder) = (state.clone(), Arc::new(Recorder::default()));
    state.register_relation_planner(recorder.clone()).map_err(from_datafusion)?;
    let plan = state.statement_to_plan(DataFusionStatement::Statement(Box::new(marked))).await;
    match recorder.0.lock().take() {
        Some(found) => Ok(Some(found)),
        None => plan.map(|_| None).map_err(from_datafusion),
    }
}

/// Counts the `SELECT`s that it has marked.
struct Marker(usize);

impl VisitorMut for Marker {
    type Break = Error;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if !select.from.iter_mut().any(shares_columns) {
            return ControlFlow::Continue(());
        }
        let end = |at: usize| parse_table(&format!("(SELECT 1 AS \"{END}\") \"{END} {at}\""));
        let mut list = TableWithJoins { relation: end(0)?, joins: Vec::new() };
        for (table, at) in select.from.iter_mut().flat_map(tables_of).zip(1..) {
            for relation in [table.clone(), end(at)?] {
                let join_operator = JoinOperator::CrossJoin(JoinConstraint::None);
                list.joins.push(Join { relation, global: false, join_operator });
            }
        }
        let alias = Some(alias(format!("{LIST}{}", self.0)));
        let relation = TableFactor::NestedJoin { table_with_joins: Box::new(list), alias };
        select.from = vec![TableWithJoins { relation, joins: Vec::new() }];
        self.0 += 1;
        ControlFlow::Continue(())
    }
}

#[derive(Debug, Default)]
struct Recorder(Mutex<Option<Found>>);

impl RelationPlanner for Recorder {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        let number = |name: &TableAlias| name.name.value.strip_prefix(LIST)?.parse().ok();
        if let TableFactor::NestedJoin { alias, .. } = &mut relation
            && let Some(select) = alias.as_ref().and_then(number)
        {
            *alias = None;
            let columns = context.plan(relation)?.schema().columns();
            let tables = columns.split(|column| column.name == END).skip(1).map(Vec::from);
            self.0.lock().get_or_insert((select, tables.collect()));
            return plan_err!("the columns have been found");
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

fn tables_of(item: &mut TableWithJoins) -> Vec<&mut TableFactor> {
    let joined = item.joins.iter_mut().map(|join| &mut join.relation);
    let within = |table| match table {
        &mut TableFactor::NestedJoin { ref mut table_with_joins, alias: None } => {
            tables_of(table_with_joins)
        }
        table => vec![table],
    };
    [&mut item.relation].into_iter().chain(joined).flat_map(within).collect()
}

fn alias(name: String) -> TableAlias {
    TableAlias { explicit: true, name: Ident::with_quote('"', name), columns: Vec::new(), at: None }
}

fn parse_table(sql: &str) -> ControlFlow<Error, TableFactor> {
    match Parser::new(&GenericDialect).try_with_sql(sql).and_then(|mut p| p.parse_table_factor()) {
        Ok(table) => ControlFlow::Continue(table),
        Err(cause) => ControlFlow::Break(error!(Internal, "{cause}")),
    }
}
