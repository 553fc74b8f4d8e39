//! Gives the columns of a `UNION` or of `VALUES` their common types.
//!
//! DataFusion plans a union with the types of its first branch, which would mislead all above it.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, NullEquality, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, Union, Values};

use super::operands::Operand;
use super::{Resolver, Usage};

/// Settles the unions and lists of values whose columns are those of the plan.
pub fn settle_columns(resolver: Resolver, plan: &LogicalPlan) -> Result<LogicalPlan> {
    let is_column = |expr: &Expr| match expr {
        Expr::Alias(alias) => alias.expr.try_as_col().is_some(),
        _ => expr.try_as_col().is_some(),
    };
    let passes_columns_on = match plan {
        LogicalPlan::Projection(projection) => projection.expr.iter().all(is_column),
        LogicalPlan::Union(_) | LogicalPlan::Distinct(_) | LogicalPlan::SubqueryAlias(_) => true,
        LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => true,
        // `INTERSECT` or `EXCEPT`.
        LogicalPlan::Join(join) => join.null_equality == NullEquality::NullEqualsNull,
        _ => false,
    };
    if !passes_columns_on {
        return resolver.settle(plan.clone());
    }
    let mut has_changed = false;
    let node = plan.clone().map_children(|input| {
        let settled = settle_columns(resolver, &input)?;
        has_changed |= settled.schema() != input.schema();
        Ok(Transformed::yes(settled))
    })?;
    resolver.settle(if has_changed { node.data.recompute_schema()? } else { node.data })
}

impl Resolver {
    /// Settles one node, whose inputs are settled.
    pub fn settle(self, node: LogicalPlan) -> Result<LogicalPlan> {
        match node {
            LogicalPlan::Union(union) => self.settle_union(union).map(LogicalPlan::Union),
            LogicalPlan::Values(values) => self.settle_values(values).map(LogicalPlan::Values),
            other => Ok(other),
        }
    }

    fn settle_union(self, Union { inputs, schema }: Union) -> Result<Union> {
        let mut rows = Vec::new();
        for input in &inputs {
            let mut row = self
                .over(input.schema())
                .operands(input.schema().columns().into_iter().map(Expr::Column))?;
            // A quoted constant takes the type of the other branches.
            if let LogicalPlan::Projection(projection) = &**input {
                for (operand, expr) in row.iter_mut().zip(&projection.expr) {
                    if let constant @ Expr::Literal(ScalarValue::Utf8(Some(_)), None) =
                        expr.clone().unalias()
                    {
                        *operand = self.over(input.schema()).operand(constant)?;
                    }
                }
            }
            rows.push(row);
        }
        let mut settled = Vec::new();
        for (input, row) in inputs.into_iter().zip(self.unify_columns(rows)?) {
            if row.iter().all(Option::is_none) {
                settled.push(input);
                continue;
            }
            let columns = input.schema().columns().into_iter().zip(row);
            let columns = columns.map(|(column, converted)| match converted {
                Some(expr) => expr.alias_qualified(column.relation, column.name),
                None => Expr::Column(column),
            });
            settled.push(Arc::new(LogicalPlan::Projection(Projection::try_new(
                columns.collect(),
                input,
            )?)));
        }
        let first =
            settled.first().map(|first| first.schema().fields().to_vec()).unwrap_or_default();
        Ok(Union { schema: retyped(&schema, first)?, inputs: settled })
    }

    fn settle_values(self, Values { schema, mut values }: Values) -> Result<Values> {
        let empty = DFSchema::empty();
        // DataFusion has cast them to a type of its own choice.
        let as_written = |expr: &Expr| match expr {
            Expr::Cast(cast) if cast.field.metadata().is_empty() => Expr::clone(&cast.expr),
            _ => expr.clone(),
        };
        let rows = values.iter().map(|row| self.over(&empty).operands(row.iter().map(as_written)));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        for (row, converted) in values.iter_mut().zip(self.unify_columns(rows)?) {
            for (value, converted) in row.iter_mut().zip(converted) {
                if let Some(converted) = converted {
                    *value = converted;
                }
            }
        }
        let first = values.iter().take(1).flatten().map(|value| Ok(value.to_field(&empty)?.1));
        Ok(Values { schema: retyped(&schema, first.collect::<Result<_>>()?)?, values })
    }

    /// Converts each column of some rows to one type. A column that has one, or none, gives `None`s.
    fn unify_columns(self, rows: Vec<Vec<Operand>>) -> Result<Vec<Vec<Option<Expr>>>> {
        let empty = DFSchema::empty();
        let mut converted = vec![Vec::new(); rows.len()];
        for position in 0..rows.first().map_or(0, Vec::len) {
            let column: Vec<_> = rows.iter().filter_map(|row| row.get(position)).cloned().collect();
            let is_uniform = |column: &[Operand]| {
                column
                    .iter()
                    .all(|other| other.ty == column[0].ty && other.data_type == column[0].data_type)
            };
            let unified = if is_uniform(&column) {
                Vec::new()
            } else {
                self.over(&empty).unify(column, Usage::Choice)?
            };
            let mut unified =
                Some(unified).filter(|unified| is_uniform(unified)).into_iter().flatten();
            converted.iter_mut().for_each(|row| row.push(unified.next().map(Operand::tagged)));
        }
        Ok(converted)
    }
}

/// The schema with the types of other fields.
fn retyped(schema: &DFSchema, types: Vec<FieldRef>) -> Result<Arc<DFSchema>> {
    let fields = schema.iter().zip(types).map(|((table, field), typed)| {
        let typed = Field::clone(&typed).with_name(field.name());
        (table.cloned(), Arc::new(typed.with_nullable(field.is_nullable())))
    });
    Ok(Arc::new(DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?))
}
