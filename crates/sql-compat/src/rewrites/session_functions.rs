//! PostgreSQL's functions that read or change the session, such as `current_user` and `set_config`.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use concord_error::{Result, error};
use datafusion::sql::sqlparser::ast::{Expr, Statement, visit_expressions};

use crate::literal::Literal;
use crate::names::DATABASE;
use crate::parameters;
use crate::tree::{arguments, function_name, string_constant};

/// What the functions can ask of a session.
pub trait SessionInfo {
    /// The number that `pg_backend_pid` gives.
    fn id(&self) -> u32;
    /// The name of the user who is logged in.
    fn user(&self) -> &str;
    /// A setting's value, or an error if there is no such setting.
    fn setting(&self, name: &str) -> Result<String>;
    /// The schemas in which a bare table name is looked up.
    fn search_path(&self) -> Vec<String>;
}

/// The arguments of one call of `set_config`.
pub struct SetConfig<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// Whether the value lasts only until the transaction ends.
    pub is_local: bool,
}

/// The value of a call that depends only on the session.
pub(super) fn session_value(expr: &Expr, session: &dyn SessionInfo) -> Result<Option<Literal>> {
    let Some(name) = function_name(expr) else { return Ok(None) };
    let arguments = arguments(expr);
    let text = match (name.as_str(), &arguments[..]) {
        ("version", []) => {
            let version = session.setting("server_version")?;
            format!("PostgreSQL {version} (Concord {})", env!("CARGO_PKG_VERSION"))
        }
        ("current_database" | "current_catalog", []) => DATABASE.into(),
        ("current_user" | "session_user" | "current_role" | "user", []) => session.user().into(),
        ("pg_client_encoding" | "getdatabaseencoding", []) => "UTF8".into(),
        ("current_schema", []) => session.search_path().into_iter().next().unwrap_or_default(),
        ("current_schemas", [implicit]) => {
            let implicit = implicit.to_string() == "true";
            let path = session.search_path();
            let path = implicit.then(|| "pg_catalog".into()).into_iter().chain(path);
            return Ok(Some(Literal::List(path.map(Literal::Text).collect())));
        }
        ("pg_backend_pid", []) => {
            return Ok(Some(Literal::Number(session.id().to_string()).typed(DataType::Int32)));
        }
        ("pg_is_in_recovery", []) => return Ok(Some(Literal::Boolean(false))),
        // Connection pools call this when they take a connection back. There are no such locks.
        ("pg_advisory_unlock_all", []) => String::new(),
        ("current_setting", [name, missing_ok @ ..]) => {
            match string_constant(name).map(|name| session.setting(name)) {
                Some(Err(_)) if missing_ok.iter().any(|flag| flag.to_string() == "true") => {
                    return Ok(Some(Literal::Null.typed(DataType::Utf8)));
                }
                Some(value) => value?,
                // The statement is being described, and the name is not bound yet.
                None if parameters::count(*name)? > 0 => {
                    return Ok(Some(Literal::Null.typed(DataType::Utf8)));
                }
                None => return Ok(None),
            }
        }
        ("set_config", [_, value, _]) => {
            return Ok(Some(Literal::Text(string_constant(value).unwrap_or_default().into())));
        }
        _ => return Ok(None),
    };
    Ok(Some(Literal::Text(text)))
}

/// Passes each call of `set_config` in a statement to `apply`, once, and stops at the first error.
pub fn for_each_set_config(
    statement: &Statement,
    mut apply: impl FnMut(SetConfig) -> Result<()>,
) -> Result<()> {
    let outcome = visit_expressions(statement, |expr| {
        if function_name(expr).as_deref() == Some("set_config")
            && let [name, value, is_local] = arguments(expr)[..]
        {
            let (Some(name), Some(value)) = (string_constant(name), string_constant(value)) else {
                return ControlFlow::Break(error!(
                    Unsupported,
                    "set_config takes constant strings only"
                ));
            };
            let is_local = is_local.to_string() == "true";
            if let Err(error) = apply(SetConfig { name, value, is_local }) {
                return ControlFlow::Break(error);
            }
        }
        ControlFlow::Continue(())
    });
    outcome.break_value().map_or(Ok(()), Err)
}
