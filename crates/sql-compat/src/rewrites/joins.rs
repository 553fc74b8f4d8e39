//! Spells `JOIN … USING` and `NATURAL JOIN` with `ON`, before a query is planned.
//!
//! DataFusion takes the shared column from whichever side's name sorts first, so an outer join
//! gives NULL for the keys of the other side's rows. Here it is the standard's merged column.

use std::collections::HashMap;
use std::ops::ControlFlow;

use concord_error::{Result, error};
use datafusion::common::Column as PlannedColumn;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, OrderBy,
    OrderByKind, Query, Select, SelectItem, SetExpr, Statement, TableFactor, TableWithJoins,
    VisitMut, VisitorMut, WildcardAdditionalOptions,
};

use super::join_columns::{self, FoundColumns, constraint, shares_columns};
use super::labels::label;
use crate::literal::Literal;
use crate::names::{name_parts, normalize};
use crate::tree::{call, combine, equal, replace_outside_subqueries};

/// A column that a `FROM` clause shows.
#[derive(Clone)]
struct Column {
    name: String,
    /// The column is the first of these that is not NULL.
    sources: Vec<Expr>,
    /// Whether `USING` or `NATURAL` made it from a column of each side.
    is_merged: bool,
}

/// The merged columns, by name.
type MergedColumns = HashMap<String, Expr>;
/// The columns of each table of a `FROM` clause that has not been reached yet.
type Tables = std::vec::IntoIter<Vec<PlannedColumn>>;

/// Rewrites every such join in a statement. `state` must know the statement's tables.
///
/// It takes one `SELECT` at a time, since its columns depend on the `SELECT`s that it reads.
pub async fn spell_out(
    statement: &mut Statement,
    state: &SessionState,
) -> Result<(), DataFusionError> {
    if !join_columns::name_tables(statement).map_err(join_columns::external)? {
        return Ok(());
    }
    while let Some(found) = join_columns::find_next(statement, state).await? {
        rewrite_one_select(statement, found).map_err(join_columns::external)?;
    }
    Ok(())
}

fn rewrite_one_select(statement: &mut Statement, found: FoundColumns) -> Result<()> {
    let mut rewriter = Rewriter {
        wanted: found.select_number,
        tables: found.tables.into_iter(),
        seen: 0,
        depth: 0,
        is_done: false,
        awaiting_order: None,
    };
    if let ControlFlow::Break(error) = statement.visit(&mut rewriter) {
        return Err(error);
    }
    if !rewriter.is_done {
        return Err(error!(Unsupported, "this form of join is not supported"));
    }
    Ok(())
}

/// Rewrites the `SELECT` whose number is `wanted`, among those that have such a join.
struct Rewriter {
    wanted: usize,
    tables: Tables,
    seen: usize,
    /// How many queries enclose the place that is being visited.
    depth: usize,
    is_done: bool,
    /// From the rewrite to the end of its query: that query's depth, and the merged columns.
    awaiting_order: Option<(usize, MergedColumns)>,
}

impl VisitorMut for Rewriter {
    type Break = concord_error::Error;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        if select.from.iter_mut().any(shares_columns) {
            if self.seen == self.wanted {
                match rewrite_select(select, &mut self.tables) {
                    Ok(merged) => self.awaiting_order = Some((self.depth, merged)),
                    Err(error) => return ControlFlow::Break(error),
                }
                self.is_done = true;
            }
            self.seen += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        let rewritten = self.awaiting_order.take_if(|(depth, _)| *depth == self.depth);
        self.depth -= 1;
        if let (SetExpr::Select(select), Some((_, mut merged))) = (&*query.body, rewritten)
            && let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by
        {
            // DataFusion sorts on a merged column of the result only by its name there.
            merged.retain(|name, expr| {
                !matches!(expr, Expr::Function(_))
                    || !select.projection.contains(&select_item(expr.clone(), name))
            });
            // A key that is just a name means a column of the result before any other.
            let labels: Vec<_> = select.projection.iter().filter_map(label).collect();
            for key in keys {
                if !matches!(&key.expr, Expr::Identifier(name) if labels.contains(&normalize(name)))
                {
                    substitute(key, &merged);
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// Rewrites the joins of one `SELECT`, and every use of their merged columns.
fn rewrite_select(select: &mut Select, tables: &mut Tables) -> Result<MergedColumns> {
    let mut from = std::mem::take(&mut select.from);
    let mut columns = Vec::new();
    for item in &mut from {
        columns.extend(rewrite_joins(item, tables)?);
    }
    let merged = merged_columns(&columns);
    let mut projection = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => projection.extend(expand_wildcard(options, &columns)?),
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                projection.push(match merged.get(&normalize(&name)) {
                    Some(expr) => select_item(expr.clone(), &normalize(&name)),
                    None => SelectItem::UnnamedExpr(Expr::Identifier(name)),
                });
            }
            other => projection.push(other),
        }
    }
    select.projection = projection;
    substitute(select, &merged);
    select.from = from;
    Ok(merged)
}

/// Rewrites one item of a `FROM` clause. Gives its columns, in the order of its `*`.
fn rewrite_joins(item: &mut TableWithJoins, tables: &mut Tables) -> Result<Vec<Column>> {
    let mut table_columns = |table: &mut TableFactor| match table {
        TableFactor::NestedJoin { table_with_joins, alias: None } => {
            rewrite_joins(table_with_joins, tables)
        }
        _ => Ok(tables.next().unwrap_or_default().into_iter().map(Column::new).collect()),
    };
    let mut left = table_columns(&mut item.relation)?;
    for join in &mut item.joins {
        let mut right = table_columns(&mut join.relation)?;
        let operator = &mut join.join_operator;
        let names: Vec<_> = match constraint(operator) {
            Some(JoinConstraint::Using(names)) => {
                names.iter().map(|name| name_parts(name).join(".")).collect()
            }
            Some(JoinConstraint::Natural) => {
                let names = left.iter().map(|column| column.name.clone());
                names.filter(|name| right.iter().any(|column| column.name == *name)).collect()
            }
            Some(JoinConstraint::On(condition)) => {
                substitute(condition, &merged_columns(&[&left[..], &right].concat()));
                Vec::new()
            }
            _ => Vec::new(),
        };
        let mut pairs = Vec::new();
        for name in &names {
            pairs.push([find_column(&left, name, "left")?, find_column(&right, name, "right")?]);
        }
        if let Some(condition @ (JoinConstraint::Using(_) | JoinConstraint::Natural)) =
            constraint(operator)
        {
            let tests: Vec<_> = pairs.iter().map(|[a, b]| equal(a.expr(), b.expr())).collect();
            let always = || Literal::Boolean(true).to_expr();
            *condition =
                JoinConstraint::On(combine(&tests, &BinaryOperator::And).unwrap_or_else(always));
        }
        left = match operator {
            JoinOperator::LeftSemi(_) | JoinOperator::LeftAnti(_) => left,
            JoinOperator::RightSemi(_) | JoinOperator::RightAnti(_) => right,
            _ => {
                left.append(&mut right);
                left.retain(|column| !names.contains(&column.name));
                pairs.into_iter().map(|pair| merge(pair, operator)).chain(left).collect()
            }
        };
    }
    Ok(left)
}

fn find_column(columns: &[Column], name: &str, side: &str) -> Result<Column> {
    let mut found = columns.iter().filter(|column| column.name == name);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only.clone()),
        (Some(_), _) => {
            Err(error!(Ambiguous, "the {side} side of the join has two columns named \"{name}\""))
        }
        _ => Err(error!(UndefinedColumn, "the {side} side of the join has no column \"{name}\"")),
    }
}

/// The one column that stands for a column of each side.
fn merge([left, right]: [Column; 2], operator: &JoinOperator) -> Column {
    let sources = match operator {
        JoinOperator::FullOuter(_) => [left.sources, right.sources].concat(),
        JoinOperator::Right(_) | JoinOperator::RightOuter(_) => right.sources,
        _ => left.sources,
    };
    Column { name: left.name, sources, is_merged: true }
}

/// The merged columns that a bare name can mean. A name that another table has too stays ambiguous.
fn merged_columns(columns: &[Column]) -> MergedColumns {
    let is_alone = |name: &str| columns.iter().filter(|column| column.name == name).count() == 1;
    let merged = columns.iter().filter(|column| column.is_merged && is_alone(&column.name));
    merged.map(|column| (column.name.clone(), column.expr())).collect()
}

/// Lists the columns that `*` stands for.
fn expand_wildcard(
    mut options: WildcardAdditionalOptions,
    columns: &[Column],
) -> Result<Vec<SelectItem>> {
    let mut left_out: Vec<_> = match options.opt_exclude.take() {
        Some(ExcludeSelectItem::Single(name)) => name_parts(&name),
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().flat_map(name_parts).collect(),
        None => Vec::new(),
    };
    if let Some(except) = options.opt_except.take() {
        left_out.push(normalize(&except.first_element));
        left_out.extend(except.additional_elements.iter().map(normalize));
    }
    if options != WildcardAdditionalOptions::default() {
        return Err(error!(Unsupported, "over USING or NATURAL, * takes only EXCLUDE and EXCEPT"));
    }
    if let Some(name) =
        left_out.iter().find(|name| columns.iter().all(|column| column.name != **name))
    {
        return Err(error!(UndefinedColumn, "the join has no column \"{name}\" to leave out"));
    }
    let shown = columns.iter().filter(|column| !left_out.contains(&column.name));
    Ok(shown.map(|column| select_item(column.expr(), &column.name)).collect())
}

/// Puts a column in a select list. A plain column keeps its table's name, so that it can stand
/// beside another of its name.
fn select_item(expr: Expr, name: &str) -> SelectItem {
    match expr {
        Expr::Function(_) => {
            SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', name) }
        }
        _ => SelectItem::UnnamedExpr(expr),
    }
}

/// Replaces the bare names of merged columns by their expressions. Subqueries are left alone, since
/// their tables' columns come first there.
fn substitute(tree: &mut impl VisitMut, merged: &MergedColumns) {
    replace_outside_subqueries(tree, |expr| match expr {
        Expr::Identifier(name) => merged.get(&normalize(name)).cloned(),
        _ => None,
    });
}

impl Column {
    fn new(PlannedColumn { relation, name, .. }: PlannedColumn) -> Self {
        let table = relation.map(|table| table.to_vec()).unwrap_or_default();
        let mut parts: Vec<_> =
            table.iter().chain([&name]).map(|part| Ident::with_quote('"', part)).collect();
        let source = match table.is_empty() {
            true => Expr::Identifier(parts.swap_remove(0)),
            false => Expr::CompoundIdentifier(parts),
        };
        Self { name, sources: vec![source], is_merged: false }
    }

    fn expr(&self) -> Expr {
        match &self.sources[..] {
            [only] => only.clone(),
            sources => call("coalesce", sources.iter().cloned()),
        }
    }
}
