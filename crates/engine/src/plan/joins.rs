//! Spells `JOIN … USING` and `NATURAL JOIN` with `ON`, before a query is planned.
//!
//! DataFusion takes the shared column from whichever side's name sorts first, so an outer join
//! gives NULL for the keys of the other side's rows. Here it is the standard's merged column.

use std::collections::HashMap;
use std::ops::ControlFlow;

use concord_error::{Result, error};
use concord_federation::standard::predicates::{equal, joined, replace_outside_subqueries};
use datafusion::common::Column as Field;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, FunctionArg, Ident, JoinConstraint, JoinOperator,
    OrderBy, OrderByKind, Query, Select, SelectItem, SetExpr, Statement, TableFactor,
    TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions,
};

use super::join_columns::{self, constraint, shares_columns};
use super::labels::label;
use super::postgres::call;
use crate::syntax::{name_parts, normalize};

/// A column that a `FROM` clause shows.
#[derive(Clone)]
struct Column {
    name: String,
    /// It is the first of these that is not NULL.
    sources: Vec<Expr>,
    is_shared: bool,
}

/// The merged columns, by name.
type Shared = HashMap<String, Expr>;
/// The columns of each table of a `FROM` clause that has not been reached yet.
type Tables = std::vec::IntoIter<Vec<Field>>;

/// Takes one `SELECT` at a time, since its columns are those of the ones that it reads.
pub async fn spell_out(statement: &mut Statement, state: &SessionState) -> Result<()> {
    if !join_columns::name_tables(statement)? {
        return Ok(());
    }
    while let Some((wanted, tables)) = join_columns::of_next_select(statement, state).await? {
        let mut speller = Speller { wanted, tables: tables.into_iter(), seen: 0, done: None };
        if let ControlFlow::Break(error) = statement.visit(&mut speller) {
            return Err(error);
        }
        if speller.done.is_none() {
            return Err(error!(Unsupported, "this form of join is not supported"));
        }
    }
    Ok(())
}

struct Speller {
    wanted: usize,
    tables: Tables,
    seen: usize,
    /// The address of the `SELECT`, for its query's `ORDER BY`.
    done: Option<(usize, Shared)>,
}

impl VisitorMut for Speller {
    type Break = concord_error::Error;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        if select.from.iter_mut().any(shares_columns) {
            if self.seen == self.wanted {
                match spell_select(select, &mut self.tables) {
                    Ok(shared) => self.done = Some((std::ptr::from_ref(select).addr(), shared)),
                    Err(error) => return ControlFlow::Break(error),
                }
            }
            self.seen += 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        if let (SetExpr::Select(select), Some((address, shared))) = (&*query.body, &mut self.done)
            && std::ptr::from_ref(&**select).addr() == *address
            && let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by
        {
            // DataFusion sorts on a merged column of the result only by its name there.
            shared.retain(|name, expr| {
                !matches!(expr, Expr::Function(_))
                    || !select.projection.contains(&named(expr.clone(), name))
            });
            // A key that is just a name means a column of the result before any other.
            let labels: Vec<_> = select.projection.iter().filter_map(label).collect();
            for key in keys {
                if !matches!(&key.expr, Expr::Identifier(name) if labels.contains(&normalize(name)))
                {
                    substitute(key, shared);
                }
            }
        }
        ControlFlow::Continue(())
    }
}

fn spell_select(select: &mut Select, tables: &mut Tables) -> Result<Shared> {
    let (mut from, mut columns) = (std::mem::take(&mut select.from), Vec::new());
    for item in &mut from {
        columns.extend(spell_joins(item, tables)?);
    }
    let (shared, mut projection) = (shared_among(&columns), Vec::new());
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => projection.extend(expand(options, &columns)?),
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                projection.push(match shared.get(&normalize(&name)) {
                    Some(expr) => named(expr.clone(), &normalize(&name)),
                    None => SelectItem::UnnamedExpr(Expr::Identifier(name)),
                });
            }
            other => projection.push(other),
        }
    }
    select.projection = projection;
    substitute(select, &shared);
    select.from = from;
    Ok(shared)
}

/// Gives the columns of the join, in the order of its `*`.
fn spell_joins(item: &mut TableWithJoins, tables: &mut Tables) -> Result<Vec<Column>> {
    let mut columns_of = |table: &mut TableFactor| match table {
        TableFactor::NestedJoin { table_with_joins, alias: None } => {
            spell_joins(table_with_joins, tables)
        }
        _ => Ok(tables.next().unwrap_or_default().into_iter().map(Column::of).collect()),
    };
    let mut left = columns_of(&mut item.relation)?;
    for join in &mut item.joins {
        let (mut right, operator) = (columns_of(&mut join.relation)?, &mut join.join_operator);
        let names: Vec<_> = match constraint(operator) {
            Some(JoinConstraint::Using(names)) => {
                names.iter().map(|name| name_parts(name).join(".")).collect()
            }
            Some(JoinConstraint::Natural) => {
                let names = left.iter().map(|column| column.name.clone());
                names.filter(|name| right.iter().any(|column| column.name == *name)).collect()
            }
            Some(JoinConstraint::On(condition)) => {
                substitute(condition, &shared_among(&[&left[..], &right].concat()));
                Vec::new()
            }
            _ => Vec::new(),
        };
        let mut pairs = Vec::new();
        for name in &names {
            pairs.push([find(&left, name, "left")?, find(&right, name, "right")?]);
        }
        if let Some(shared @ (JoinConstraint::Using(_) | JoinConstraint::Natural)) =
            constraint(operator)
        {
            let tests: Vec<_> = pairs.iter().map(|[a, b]| equal(a.expr(), b.expr())).collect();
            let always = || crate::Literal::Boolean(true).to_expr();
            *shared =
                JoinConstraint::On(joined(&tests, &BinaryOperator::And).unwrap_or_else(always));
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

fn find(columns: &[Column], name: &str, side: &str) -> Result<Column> {
    let mut found = columns.iter().filter(|column| column.name == name);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only.clone()),
        (Some(_), _) => {
            Err(error!(Ambiguous, "the {side} side of the join has two columns named \"{name}\""))
        }
        _ => Err(error!(UndefinedColumn, "the {side} side of the join has no column \"{name}\"")),
    }
}

fn merge([left, right]: [Column; 2], operator: &JoinOperator) -> Column {
    let sources = match operator {
        JoinOperator::FullOuter(_) => [left.sources, right.sources].concat(),
        JoinOperator::Right(_) | JoinOperator::RightOuter(_) => right.sources,
        _ => left.sources,
    };
    Column { name: left.name, sources, is_shared: true }
}

/// A name that another table has too stays ambiguous.
fn shared_among(columns: &[Column]) -> Shared {
    let is_alone = |name: &str| columns.iter().filter(|column| column.name == name).count() == 1;
    let shared = columns.iter().filter(|column| column.is_shared && is_alone(&column.name));
    shared.map(|column| (column.name.clone(), column.expr())).collect()
}

fn expand(mut options: WildcardAdditionalOptions, columns: &[Column]) -> Result<Vec<SelectItem>> {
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
    if let Some(name) = left_out.iter().find(|name| columns.iter().all(|own| own.name != **name)) {
        return Err(error!(UndefinedColumn, "the join has no column \"{name}\" to leave out"));
    }
    let shown = columns.iter().filter(|column| !left_out.contains(&column.name));
    Ok(shown.map(|column| named(column.expr(), &column.name)).collect())
}

/// A plain column keeps its table's name, so that it can stand beside a namesake.
fn named(expr: Expr, name: &str) -> SelectItem {
    match expr {
        Expr::Function(_) => {
            SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', name) }
        }
        _ => SelectItem::UnnamedExpr(expr),
    }
}

/// In a subquery, a name is first that of the subquery's own tables, so it stays.
fn substitute(tree: &mut impl VisitMut, shared: &Shared) {
    replace_outside_subqueries(tree, |expr| match expr {
        Expr::Identifier(name) => shared.get(&normalize(name)).cloned(),
        _ => None,
    });
}

impl Column {
    fn of(Field { relation, name, .. }: Field) -> Self {
        let table = relation.map(|table| table.to_vec()).unwrap_or_default();
        let mut parts: Vec<_> =
            table.iter().chain([&name]).map(|part| Ident::with_quote('"', part)).collect();
        let source = match table.is_empty() {
            true => Expr::Identifier(parts.swap_remove(0)),
            false => Expr::CompoundIdentifier(parts),
        };
        Self { name, sources: vec![source], is_shared: false }
    }

    fn expr(&self) -> Expr {
        let argument = |source: &Expr| FunctionArg::Unnamed(source.clone().into());
        match &self.sources[..] {
            [only] => only.clone(),
            sources => call("coalesce", sources.iter().map(argument).collect()),
        }
    }
}
