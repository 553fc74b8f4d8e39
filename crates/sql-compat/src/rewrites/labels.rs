//! Gives the columns of a result the names that PostgreSQL would.
//!
//! DataFusion refuses two columns of one name and calls a constant `Int64(1)`. So such columns are
//! planned under hidden names, and get PostgreSQL's names at the end. Where that would give two
//! unnamed columns one name, each is called by its text.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use concord_pg_functions::has_undeclared_scale;
use concord_udfs::TRIM_ZEROS;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Ident, OrderByKind, Query, SelectItem, SetExpr, Statement,
};

use crate::names::{name_parts, normalize};
use crate::tree::function_name;

const UNNAMED: &str = "?column?";

/// The name to show for each hidden one.
#[derive(Default)]
pub struct Labels(HashMap<String, String>);

impl Labels {
    /// Gives hidden names to the columns that need them, and remembers the names to show.
    pub fn assign(statement: &mut Statement) -> Self {
        let mut labels = Self::default();
        if let Statement::Query(query) = statement {
            labels.assign_in_query(query);
        }
        labels
    }

    /// Assigns hidden names in a query. Gives the select list that names its columns.
    fn assign_in_query<'a>(&mut self, query: &'a mut Query) -> &'a [SelectItem] {
        let projection = self.assign_in(&mut query.body);
        if let Some(OrderByKind::Expressions(keys)) =
            query.order_by.as_mut().map(|order| &mut order.kind)
        {
            keys.iter_mut().for_each(|key| self.point_at_column(&mut key.expr, projection));
        }
        projection
    }

    fn assign_in<'a>(&mut self, body: &'a mut SetExpr) -> &'a [SelectItem] {
        match body {
            SetExpr::Select(select) => {
                self.assign_to(&mut select.projection);
                &select.projection
            }
            SetExpr::Query(query) => self.assign_in_query(query),
            SetExpr::SetOperation { left, right, .. } => {
                self.assign_in(right);
                self.assign_in(left)
            }
            _ => &[],
        }
    }

    /// Replaces a sort key that is a column's name or expression by that column's alias.
    fn point_at_column(&self, key: &mut Expr, projection: &[SelectItem]) {
        let name = if let Expr::Identifier(name) = key { Some(normalize(name)) } else { None };
        if matches!(key, Expr::Value(_))
            || name.is_some() && projection.iter().any(|item| label(item) == name)
        {
            return;
        }
        let column = projection.iter().find_map(|item| {
            let SelectItem::ExprWithAlias { expr, alias } = item else { return None };
            let is_meant = if name.is_some() {
                self.0.get(&alias.value) == name.as_ref()
            } else {
                expr == key
            };
            is_meant.then_some(alias)
        });
        if let Some(alias) = column {
            *key = Expr::Identifier(alias.clone());
        }
    }

    /// Aliases each item of a select list that is unnamed or repeats a name.
    fn assign_to(&mut self, projection: &mut [SelectItem]) {
        let labels: Vec<Option<String>> = projection.iter().map(label).collect();
        let mut uses = HashMap::<&String, usize>::new();
        labels.iter().flatten().for_each(|name| *uses.entry(name).or_default() += 1);
        // A `*` may repeat any column that is named beside it.
        let has_wildcard = labels.contains(&None);
        let mut seen = HashSet::new();
        for (item, name) in projection.iter_mut().zip(&labels) {
            let Some(name) = name else { continue };
            let (expr, shown) = match item {
                SelectItem::UnnamedExpr(expr) if is_column(expr) => {
                    if seen.insert(name) && !has_wildcard {
                        continue;
                    }
                    (expr.clone(), name.clone())
                }
                SelectItem::UnnamedExpr(expr) if uses[name] > 1 => (expr.clone(), expr.to_string()),
                SelectItem::UnnamedExpr(expr) => (expr.clone(), name.clone()),
                SelectItem::ExprWithAlias { expr, .. } if !seen.insert(name) => {
                    (expr.clone(), name.clone())
                }
                _ => continue,
            };
            let hidden = format!("#{}", self.0.len() + 1);
            *item = SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', &hidden) };
            self.0.insert(hidden, shown);
        }
    }

    /// The schema with the names to show in the place of the hidden ones, and every column
    /// nullable. A number with no scale of its own is marked to print without padding.
    pub fn apply(&self, schema: &Schema) -> SchemaRef {
        let fields = schema.fields().iter().map(|field| {
            let name = self.0.get(field.name()).unwrap_or(field.name());
            let mut field = Field::clone(field).with_name(name).with_nullable(true);
            let held = match field.data_type() {
                DataType::List(item) => item.data_type(),
                other => other,
            };
            if has_undeclared_scale(held) {
                field.metadata_mut().insert(TRIM_ZEROS.into(), "true".into());
            }
            field
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }
}

/// Writes out the implied name of each column of a plain `SELECT`, so that later rewrites keep it.
pub fn alias_columns(statement: &mut Statement) {
    let Statement::Query(query) = statement else { return };
    let SetExpr::Select(select) = &mut *query.body else { return };
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item {
            let alias = Ident::with_quote('"', implied_name(expr));
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

/// Names the unnamed columns of a subquery as PostgreSQL does, where no other clause could mistake
/// the name for a table's column. DataFusion would call them by their plans.
pub(crate) fn name_inner_columns(query: &mut Query) {
    let SetExpr::Select(select) = &mut *query.body else { return };
    let labels: Vec<_> = select.projection.iter().map(label).collect();
    let is_safe = query.order_by.is_none() && select.having.is_none() && !labels.contains(&None);
    for (position, (item, name)) in select.projection.iter_mut().zip(&labels).enumerate() {
        if let (SelectItem::UnnamedExpr(expr), Some(implied)) = (&*item, name)
            && !is_column(expr)
        {
            let is_unique = labels.iter().filter(|other| *other == name).count() == 1;
            let alias = match (is_safe && is_unique, labels[..position].contains(name)) {
                (true, _) => implied.clone(),
                (_, false) => expr.to_string(),
                (_, true) => format!("{expr} ({})", position + 1),
            };
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::with_quote('"', alias),
            };
        }
    }
}

fn is_column(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        && function_name(expr).is_none()
}

/// The name of an item's column. A `*` has none.
pub fn label(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::UnnamedExpr(expr) => Some(implied_name(expr)),
        SelectItem::ExprWithAlias { alias, .. } => Some(normalize(alias)),
        _ => None,
    }
}

/// The name that PostgreSQL gives to an expression's column.
pub fn implied_name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => normalize(name),
        Expr::CompoundIdentifier(parts) => parts.last().map(normalize).unwrap_or_default(),
        Expr::Function(function) => name_parts(&function.name).pop().unwrap_or_default(),
        Expr::Cast { expr, .. } | Expr::Nested(expr) | Expr::Collate { expr, .. } => {
            implied_name(expr)
        }
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last() {
            Some(AccessExpr::Dot(field)) => implied_name(field),
            _ => UNNAMED.into(),
        },
        Expr::Case { .. } => "case".into(),
        Expr::Extract { .. } => "extract".into(),
        Expr::AtTimeZone { .. } => "timezone".into(),
        Expr::Substring { shorthand, .. } => if *shorthand { "substr" } else { "substring" }.into(),
        Expr::Position { .. } => "position".into(),
        Expr::Ceil { .. } => "ceil".into(),
        Expr::Floor { .. } => "floor".into(),
        Expr::Exists { .. } => "exists".into(),
        Expr::Array(_) => "array".into(),
        _ => UNNAMED.into(),
    }
}
