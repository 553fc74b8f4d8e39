//! PostgreSQL's spellings that DataFusion lacks: its type names, the prefix `pg_catalog.`, and
//! the functions that tell of the session. Each is replaced by what means exactly the same.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use concord_error::{Error, Result};

use datafusion::common::datatype::DataTypeExt;

use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    ObjectName, Query, Statement, TableFactor, TimezoneInfo, Value, VisitMut, VisitorMut,
    visit_expressions,
};

use super::DATABASE;
use crate::settings::SERVER_VERSION;
use crate::syntax::name_parts;
use crate::{Literal, Session, parameters};

#[derive(Debug)]
pub struct PostgresTypes;

impl TypePlanner for PostgresTypes {
    fn plan_type_field(
        &self,
        sql_type: &ast::DataType,
    ) -> datafusion::error::Result<Option<FieldRef>> {
        use ast::DataType as Sql;
        let data_type = match sql_type {
            Sql::JSON | Sql::JSONB | Sql::Uuid | Sql::Character(_) => DataType::Utf8,
            Sql::CharacterVarying(_) | Sql::CharVarying(_) | Sql::Nvarchar(_) => DataType::Utf8,
            Sql::Float(ExactNumberInfo::None) => DataType::Float64,
            // DataFusion's nanoseconds end in the year 2262.
            Sql::Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            Sql::Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Time64(if *digits > Some(6) {
                    TimeUnit::Nanosecond
                } else {
                    TimeUnit::Microsecond
                })
            }
            Sql::Custom(name, _) => match name_parts(name).pop().as_deref() {
                Some("text" | "name" | "varchar" | "bpchar" | "char" | "unknown") => DataType::Utf8,
                Some("oid" | "int8") => DataType::Int64,
                Some("int4") => DataType::Int32,
                Some("int2") => DataType::Int16,
                Some("bool") => DataType::Boolean,
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(data_type.into_nullable_field_ref()))
    }
}

pub fn translate(statement: &mut Statement, session: &Session) -> Result<()> {
    statement.visit(&mut Translator(session)).break_value().map_or(Ok(()), Err)
}

struct Translator<'a>(&'a Session);

impl VisitorMut for Translator<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        // `FETCH FIRST n ROWS ONLY` is the standard's `LIMIT n`.
        if let Some(fetch) = query.fetch.take_if(|fetch| !fetch.with_ties && !fetch.percent) {
            let count = fetch.quantity.clone().unwrap_or(Literal::Number("1".into()).to_expr());
            match &mut query.limit_clause {
                Some(ast::LimitClause::LimitOffset { limit: limit @ None, .. }) => {
                    *limit = Some(count)
                }
                Some(_) => query.fetch = Some(fetch),
                clause @ None => {
                    let (limit, limit_by) = (Some(count), Vec::new());
                    *clause = Some(ast::LimitClause::LimitOffset { limit, offset: None, limit_by });
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// In `SELECT t.* FROM source.t`, DataFusion wants the table's whole name.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Error> {
        use ast::SelectItemQualifiedWildcardKind::ObjectName as Of;
        for item in &mut select.projection {
            let ast::SelectItem::QualifiedWildcard(Of(qualifier), _) = item else { continue };
            let tables = select.from.iter().flat_map(|from| {
                [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation))
            });
            let written = name_parts(qualifier);
            let meant = tables.filter_map(|table| match table {
                TableFactor::Table { name, alias: None, args: None, .. } => {
                    name_parts(name).ends_with(&written).then_some(name)
                }
                _ => None,
            });
            if let [only] = meant.collect::<Vec<_>>()[..] {
                qualifier.clone_from(only);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, args: Some(_), .. } = table {
            unqualify(name);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Function(function) => unqualify(&mut function.name),
            Expr::Value(value) => {
                if let Some(text) = text_of(&value.value) {
                    value.value = Value::SingleQuotedString(text.into());
                }
            }
            Expr::Cast { data_type, .. }
            | Expr::TypedString(ast::TypedString { data_type, .. }) => {
                if let ast::DataType::Timestamp(precision @ None, _) = data_type {
                    *precision = Some(6);
                }
            }
            Expr::BinaryOp { left, op: BinaryOperator::PGExp, right } => {
                let arguments = [left, right].map(|operand| {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr((**operand).clone()))
                });
                *expr = call("power", arguments.into());
            }
            Expr::BinaryOp { op, .. } => {
                if let BinaryOperator::PGCustomBinaryOperator(path) = op {
                    *op = match path.last().map(String::as_str) {
                        Some("~") => BinaryOperator::PGRegexMatch,
                        Some("!~") => BinaryOperator::PGRegexNotMatch,
                        Some("=") => BinaryOperator::Eq,
                        Some("<>") => BinaryOperator::NotEq,
                        _ => return ControlFlow::Continue(()),
                    };
                }
            }
            _ => {}
        }
        if let Some(constant) = postgres_constant(expr) {
            *expr = constant.to_expr();
        }
        match session_value(expr, self.0) {
            Ok(Some(value)) => *expr = value.to_expr(),
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

/// A constant that DataFusion would read otherwise than PostgreSQL does, or not at all.
fn postgres_constant(expr: &Expr) -> Option<Literal> {
    let number = |expr: &Expr| match expr {
        Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => {
            Some(digits.clone())
        }
        _ => None,
    };
    match expr {
        Expr::Cast { expr, data_type: ast::DataType::Bytea, .. } => {
            hex::decode(string(expr)?.strip_prefix("\\x")?).ok().map(Literal::Bytes)
        }
        // A bare `numeric` would round it to ten decimals.
        Expr::Cast {
            expr,
            data_type:
                ast::DataType::Numeric(ExactNumberInfo::None)
                | ast::DataType::Decimal(ExactNumberInfo::None),
            ..
        } => {
            let digits = number(expr).or_else(|| string(expr).map(String::from))?;
            let (_, fraction) = digits.split_once('.')?;
            (fraction.len() > 10 && digits.parse::<f64>().is_ok())
                .then_some(Literal::Number(digits))
        }
        _ => {
            let digits = number(expr)?;
            let exponent: i64 = digits.split_once(['e', 'E'])?.1.parse().ok()?;
            let fits_a_decimal = (-50..=50).contains(&exponent);
            (!fits_a_decimal).then(|| Literal::Text(digits).typed(DataType::Float64))
        }
    }
}

pub fn call(name: &str, args: Vec<FunctionArg>) -> Expr {
    let arguments =
        ast::FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    Expr::Function(ast::Function {
        name: ast::Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(arguments),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn unqualify(name: &mut ObjectName) {
    if let [schema, _] = &name_parts(name)[..]
        && schema == "pg_catalog"
    {
        name.0.remove(0);
    }
}

/// The name of the function that an expression calls, with or without parentheses.
pub fn function_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Function(function) => name_parts(&function.name).pop(),
        Expr::Identifier(word) if word.quote_style.is_none() => {
            let name = word.value.to_ascii_lowercase();
            ["current_schema", "current_role"].contains(&name.as_str()).then_some(name)
        }
        _ => None,
    }
}

/// The unnamed arguments of a call.
pub fn arguments(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }) => {
            unnamed(&list.args)
        }
        _ => Vec::new(),
    }
}

pub fn unnamed(arguments: &[FunctionArg]) -> Vec<&Expr> {
    let unnamed = arguments.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    unnamed.collect()
}

/// The text of a string constant.
pub fn string(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(value) => text_of(&value.value),
        Expr::Nested(expr)
        | Expr::Cast {
            expr, data_type: ast::DataType::Text | ast::DataType::Varchar(None), ..
        } => string(expr),
        _ => None,
    }
}

fn text_of(value: &Value) -> Option<&str> {
    match value {
        Value::SingleQuotedString(text)
        | Value::EscapedStringLiteral(text)
        | Value::UnicodeStringLiteral(text)
        | Value::NationalStringLiteral(text) => Some(text),
        Value::DollarQuotedString(text) => Some(&text.value),
        _ => None,
    }
}

/// The value of a call that depends only on the session.
fn session_value(expr: &Expr, session: &Session) -> Result<Option<Literal>> {
    let Some(name) = function_name(expr) else { return Ok(None) };
    let arguments = arguments(expr);
    let text = match (name.as_str(), &arguments[..]) {
        ("version", []) => {
            format!("PostgreSQL {SERVER_VERSION} (Concord {})", env!("CARGO_PKG_VERSION"))
        }
        ("current_database" | "current_catalog", []) => DATABASE.into(),
        ("current_user" | "session_user" | "current_role" | "user", []) => session.user().into(),
        ("pg_client_encoding" | "getdatabaseencoding", []) => "UTF8".into(),
        ("current_schema", []) => {
            session.state().settings.search_path().into_iter().next().unwrap_or_default()
        }
        ("current_schemas", [implicit]) => {
            let implicit = implicit.to_string() == "true";
            let path = session.state().settings.search_path();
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
            match string(name).map(|name| session.setting(name)) {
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
            return Ok(Some(Literal::Text(string(value).unwrap_or_default().into())));
        }
        _ => return Ok(None),
    };
    Ok(Some(Literal::Text(text)))
}

/// Does what the statement's calls of `set_config` ask. Each is taken to run once.
pub fn apply_set_config(statement: &Statement, session: &Session) -> Result<()> {
    let outcome = visit_expressions(statement, |expr| {
        if function_name(expr).as_deref() == Some("set_config")
            && let [name, value, local] = arguments(expr)[..]
        {
            let (Some(name), Some(value)) = (string(name), string(value)) else {
                let error =
                    concord_error::error!(Unsupported, "set_config takes constant strings only");
                return ControlFlow::Break(error);
            };
            let local = local.to_string() == "true";
            if (!local || session.in_transaction())
                && let Err(error) = session.state().settings.set(name, Some(value), local)
            {
                return ControlFlow::Break(error);
            }
        }
        ControlFlow::Continue(())
    });
    outcome.break_value().map_or(Ok(()), Err)
}

/// The statement with each parameter of known type cast to it, so that it can be described.
pub fn with_types(statement: &Statement, types: &[u32]) -> Statement {
    let mut statement = statement.clone();
    let _ = statement.visit(&mut Typer(types));
    statement
}

struct Typer<'a>(&'a [u32]);

impl VisitorMut for Typer<'_> {
    type Break = ();

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        // These two read their arguments when they are planned, and any number gives their type.
        if let TableFactor::Table { name, args: Some(arguments), .. } = table
            && matches!(name_parts(name).concat().as_str(), "generate_series" | "range")
        {
            let ones = vec![Literal::Number("1".into()); self.0.len()];
            parameters::bind(&mut arguments.args, &ones);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(oid @ 1..) = parameters::position(expr).and_then(|at| self.0.get(at)) {
            *expr = parameters::cast(expr.clone(), &crate::pg_type::arrow_type(*oid));
        }
        ControlFlow::Continue(())
    }
}
