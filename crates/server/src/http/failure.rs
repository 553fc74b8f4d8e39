//! Errors as JSON, each with its HTTP status.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use concord_error::{Error, ErrorKind};
use serde::Serialize;
use utoipa::ToSchema;

pub type Reply<T> = Result<T, Failure>;

#[derive(Debug, Serialize, ToSchema)]
pub struct Failure {
    #[serde(skip)]
    status: StatusCode,
    error: Cause,
    /// The run that ended in this error. It is in the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<i64>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Cause {
    /// The SQLSTATE that the Postgres port would give.
    #[schema(value_type = String)]
    code: &'static str,
    message: String,
    #[schema(value_type = Option<String>)]
    detail: Option<Box<str>>,
    #[schema(value_type = Option<String>)]
    hint: Option<Box<str>>,
}

impl From<Error> for Cause {
    fn from(error: Error) -> Self {
        if error.kind == ErrorKind::Internal {
            tracing::error!(%error, "a request met a fault");
        }
        Self {
            code: error.kind.sqlstate(),
            message: error.message,
            detail: error.detail.map(Into::into),
            hint: error.hint.map(Into::into),
        }
    }
}

impl Failure {
    pub fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error: error.into(), run_id: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let status = match error.kind {
            Syntax | InvalidArgument | TypeMismatch | UndefinedColumn | UndefinedFunction
            | Ambiguous | Unsupported | LimitExceeded => StatusCode::BAD_REQUEST,
            PermissionDenied => StatusCode::FORBIDDEN,
            UndefinedTable | UndefinedObject => StatusCode::NOT_FOUND,
            DuplicateObject | ObjectInUse | DataChanged | Conflict | Canceled => {
                StatusCode::CONFLICT
            }
            InvalidData | DivisionByZero | OutOfRange | Cardinality | AssertionFailed | Source => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            TooManyConnections => StatusCode::TOO_MANY_REQUESTS,
            Io | Internal => StatusCode::INTERNAL_SERVER_ERROR,
            // A login that we refuse is a 401 of `logins`. This one was refused by a source.
            Authentication | Connection => StatusCode::BAD_GATEWAY,
            OutOfMemory => StatusCode::SERVICE_UNAVAILABLE,
            Timeout => StatusCode::GATEWAY_TIMEOUT,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
