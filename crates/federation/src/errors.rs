//! Turns DataFusion's errors into ours.

use arrow::error::ArrowError;
use concord_error::{Error, ErrorKind};
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;

const UNSUPPORTED: &str = "this form of query is not supported";

/// Our error for one of DataFusion's. It shows nothing of DataFusion's insides.
pub fn from_datafusion(cause: DataFusionError) -> Error {
    if let Some(ours) = Error::find_in(&cause) {
        return ours.clone();
    }
    let root = cause.find_root();
    let message = match root {
        DataFusionError::ArrowError(arrow, _) => arrow.to_string(),
        DataFusionError::SQL(parser, _) => parser.to_string(),
        other => other.message().into_owned(),
    };
    let mentions = |parts: &[&str]| parts.iter().any(|part| message.contains(part));
    let kind = match root {
        DataFusionError::SQL(..) => ErrorKind::Syntax,
        DataFusionError::SchemaError(schema, _) => match **schema {
            SchemaError::FieldNotFound { .. } => ErrorKind::UndefinedColumn,
            _ => ErrorKind::Ambiguous,
        },
        DataFusionError::ArrowError(arrow, _) => match **arrow {
            ArrowError::DivideByZero => ErrorKind::DivisionByZero,
            ArrowError::ArithmeticOverflow(_) => ErrorKind::OutOfRange,
            ArrowError::MemoryError(_) => ErrorKind::OutOfMemory,
            ArrowError::IoError(..) => ErrorKind::Io,
            _ => ErrorKind::InvalidData,
        },
        DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
        DataFusionError::ResourcesExhausted(_) => ErrorKind::OutOfMemory,
        DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorKind::Io,
        DataFusionError::Configuration(_) => ErrorKind::InvalidArgument,
        _ if mentions(&["more than one row"]) => ErrorKind::Cardinality,
        _ if mentions(&["Invalid function", "No function matches", "table function"]) => {
            ErrorKind::UndefinedFunction
        }
        _ if mentions(&["coerce", "Cannot infer common"]) => ErrorKind::TypeMismatch,
        DataFusionError::Plan(_) if message.starts_with("table") && mentions(&["not found"]) => {
            ErrorKind::UndefinedTable
        }
        DataFusionError::Plan(_) => ErrorKind::Syntax,
        // DataFusion also reports as its own fault many forms of query that it does not expect.
        DataFusionError::Internal(_) => ErrorKind::Unsupported,
        DataFusionError::ExecutionJoin(_) => ErrorKind::Internal,
        _ => ErrorKind::InvalidData,
    };
    if let Some(call) = unmatched_call(&message) {
        return Error::new(ErrorKind::UndefinedFunction, format!("function {call} does not exist"))
            .with_hint("You might need to add explicit type casts.");
    }
    let message = message.replace("Internal error: ", "");
    let (first, rest) = message.trim().split_once('\n').unwrap_or((message.trim(), ""));
    let first = without_dump(first).trim_end_matches('.');
    if matches!(root, DataFusionError::Internal(_)) {
        return Error::new(kind, UNSUPPORTED).with_detail(format!("{first}."));
    }
    let is_about_plans = ["ast node", "Physical plan does not support"];
    let is_about_plans = is_about_plans.iter().any(|part| first.contains(part));
    let error = Error::new(kind, if is_about_plans { UNSUPPORTED } else { first });
    let rest = without_dump(rest.trim());
    let is_useful = !rest.is_empty() && kind != ErrorKind::Internal && !rest.contains("bug report");
    if is_useful { error.with_detail(rest) } else { error }
}

/// The call in DataFusion's message that no signature of a function fits.
fn unmatched_call(message: &str) -> Option<&str> {
    let (_, rest) =
        message.split_once("No function matches the given name and argument types '")?;
    Some(rest.split_once("'. ")?.0)
}

/// A message up to the first Rust value that is printed in it, as in `Ident { value: "x", … }`.
fn without_dump(message: &str) -> &str {
    let marks =
        [" { ", "Some(", "Span(", "Ok(", "Err("].iter().filter_map(|mark| message.find(mark));
    let Some(first) = marks.min() else { return message };
    let start = message[..first].rfind(' ').unwrap_or(0);
    message[..start].trim_end_matches([':', ',', ' '])
}
