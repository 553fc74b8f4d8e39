//! Gives each expression PostgreSQL's type and meaning, as DataFusion plans it.
//!
//! This cannot wait for the analyzer: what is planned above an expression keeps the type that it saw
//! at the time. DataFusion shows a planner its operators, with their operands and the schema, but
//! not its calls or casts. So [`marks`](crate::rewrites::marks) puts an operator around those.
//!
//! A call that PostgreSQL has no signature for is left to DataFusion's function of that name.

mod aggregates;
mod calls;
mod comparisons;
mod operands;
mod relations;
mod stand_ins;
mod type_names;
mod unions;

use concord_pg_functions::{Type, Zone};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr,
};
use datafusion::logical_expr::{Expr, GetFieldAccess, Operator, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

pub use aggregates::depends_on_row_order;
pub use calls::SET_RETURNING;
pub use comparisons::{Equivalence, Usage};
pub use operands::Scope;
pub use relations::VALUE;
pub use stand_ins::register_stand_ins;
pub use type_names::TypeNamePlanner;
pub use unions::settle_columns;

/// The made-up operator of a mark. Its right operand is the name of the function that is called.
pub const MARK: &str = "#resolve";
/// In the place of that name: the expression is no call, and only needs to be read as its type.
pub const OPERAND: &str = "#operand";

/// The planner for one statement.
#[derive(Debug, Clone, Copy)]
pub struct Resolver {
    /// The session's time zone.
    pub zone: Zone,
    /// What `now()` gives, in microseconds since 1970. It is known only during planning.
    pub now_micros: Option<i64>,
}

impl Resolver {
    /// Resolves expressions over the columns of `schema`.
    pub fn over(self, schema: &DFSchema) -> Scope<'_> {
        Scope { resolver: self, schema }
    }
}

impl ExprPlanner for Resolver {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let scope = self.over(schema);
        let RawBinaryExpr { op, left, right } = raw;
        if let Some(comparison) = comparison(&op) {
            return scope.compare(left, comparison, right).map(PlannerResult::Planned);
        }
        let symbol = match &op {
            BinaryOperator::And | BinaryOperator::Or => {
                return Ok(PlannerResult::Original(RawBinaryExpr { op, left, right }));
            }
            BinaryOperator::Custom(symbol) if symbol == MARK => {
                let name = right.as_literal().and_then(ScalarValue::try_as_str).flatten();
                return scope
                    .resolve_marked(left, name.unwrap_or_default())
                    .map(PlannerResult::Planned);
            }
            other => other.to_string(),
        };
        let operands = [scope.operand(left)?, scope.operand(right)?];
        if let Some(call) = scope.try_call(&symbol, &operands)? {
            return Ok(PlannerResult::Planned(call.expr));
        }
        calls::refuse_unless_datafusion_has(&op, &operands)?;
        let [left, right] = operands.map(|operand| operand.expr);
        Ok(PlannerResult::Original(RawBinaryExpr { op, left, right }))
    }

    fn plan_array_literal(
        &self,
        items: Vec<Expr>,
        schema: &DFSchema,
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let scope = self.over(schema);
        Ok(match scope.try_call("array", &scope.operands(items.clone())?)? {
            Some(array) => PlannerResult::Planned(array.expr),
            None => PlannerResult::Original(items),
        })
    }

    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let scope = self.over(schema);
        let whole = scope.operand(raw.expr.clone())?;
        let is_json = matches!(whole.ty, Type::Json | Type::Jsonb);
        let (name, subscripts) = match raw.field_access.clone() {
            GetFieldAccess::NamedStructField { name } if is_json => ("->", vec![lit(name)]),
            GetFieldAccess::ListIndex { key } => (if is_json { "->" } else { "[]" }, vec![*key]),
            GetFieldAccess::ListRange { start, stop, stride } if *stride == lit(1_i64) => {
                ("[:]", vec![*start, *stop])
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let operands = [vec![whole], scope.operands(subscripts)?].concat();
        Ok(match scope.try_call(name, &operands)? {
            Some(part) => PlannerResult::Planned(part.expr),
            None => PlannerResult::Original(raw),
        })
    }
}

fn comparison(op: &BinaryOperator) -> Option<Operator> {
    Some(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}
