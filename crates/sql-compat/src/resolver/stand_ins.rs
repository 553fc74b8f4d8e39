//! Registers the names of PostgreSQL's functions that DataFusion lacks.
//!
//! DataFusion plans a call only if it knows the name. The resolver then replaces the stand-in.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::DataType;
use concord_pg_functions::function_names;
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

use super::calls::{CLOCKS, SET_RETURNING};

/// The aggregates that the resolver builds from others.
pub const AGGREGATES: [&str; 6] =
    ["every", "json_agg", "jsonb_agg", "mode", "percentile_disc", "variance"];

pub fn register_stand_ins(state: &mut SessionState) {
    let stand_in =
        |name| StandIn { name, signature: Signature::variadic_any(Volatility::Immutable) };
    let others =
        SET_RETURNING.map(|(name, _)| name).into_iter().chain(CLOCKS.map(|(name, _)| name));
    // A session's own registry has no way to fail.
    for name in function_names().chain(others) {
        if !state.scalar_functions().contains_key(name) {
            let _ = state.register_udf(Arc::new(stand_in(name).into()));
        }
    }
    for name in AGGREGATES {
        let _ = state.register_udaf(Arc::new(stand_in(name).into()));
    }
}

pub fn is_stand_in(function: &ScalarUDF) -> bool {
    (&**function.inner() as &dyn Any).is::<StandIn>()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct StandIn {
    name: &'static str,
    signature: Signature,
}

impl StandIn {
    fn refuse<T>(&self) -> Result<T> {
        not_impl_err!("{} is not supported in this place", self.name)
    }
}

impl ScalarUDFImpl for StandIn {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        self.refuse()
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.refuse()
    }
}

impl AggregateUDFImpl for StandIn {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        self.refuse()
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.refuse()
    }

    fn supports_within_group_clause(&self) -> bool {
        matches!(self.name, "mode" | "percentile_disc")
    }
}
