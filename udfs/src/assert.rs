//! `recon_assert(condition, message)`: raises unless the condition is true. NULL is not true.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use concord_error::error;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

use crate::to_datafusion;

pub const ASSERT: &str = "recon_assert";

/// Declares the function. It is volatile, so that planning never runs it.
pub fn function() -> ScalarUDF {
    let arguments = vec![DataType::Boolean, DataType::Utf8];
    create_udf(ASSERT, arguments, DataType::Boolean, Volatility::Volatile, Arc::new(assert))
}

fn assert(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let arrays = ColumnarValue::values_to_arrays(arguments)?;
    let mut rows = arrays[0].as_boolean().iter().zip(arrays[1].as_string::<i32>());
    match rows.find(|(holds, _)| *holds != Some(true)) {
        Some((_, message)) => {
            Err(to_datafusion(error!(AssertionFailed, "{}", message.unwrap_or("assertion failed"))))
        }
        None => Ok(arguments[0].clone()),
    }
}
