//! Translates PostgreSQL's casts.

use concord_error::Result;
use concord_sql_compat::pg_type::*;

use super::unsupported;
use crate::types::{REGCLASS, REGNAMESPACE, REGPROC, REGTYPE, item_type};

/// SQLite's SQL for a cast of `sql`. A value of unknown type is taken for text.
pub fn cast(sql: &str, from: Option<u32>, to: u32) -> Result<String> {
    let is_text = |oid| matches!(oid, TEXT | VARCHAR | NAME | BPCHAR | CHAR | JSON);
    let from_text = from.is_none_or(is_text);
    Ok(match (from, to) {
        _ if from == Some(to) => format!("({sql})"),
        (_, REGCLASS) if from_text => format!("pg_table_oid({sql})"),
        (_, REGTYPE) if from_text => format!("pg_type_oid({sql})"),
        (_, REGNAMESPACE) if from_text => {
            format!("(SELECT oid FROM pg_namespace WHERE nspname = {sql})")
        }
        (_, REGPROC) => format!("replace({sql}, 'pg_catalog.', '')"),
        (_, INT2 | INT4 | INT8 | OID | REGCLASS | REGTYPE | REGNAMESPACE) => {
            format!("CAST({sql} AS INTEGER)")
        }
        (_, FLOAT4 | FLOAT8) => format!("CAST({sql} AS REAL)"),
        (_, BOOL) => format!("(lower({sql}) NOT IN ('f', 'false', 'n', 'no', 'off', '0'))"),
        (_, array) if item_type(array).is_some() => match from_text {
            true => format!("pg_array({sql})"),
            false => format!("coalesce({sql}, NULL)"),
        },
        (_, other) if !is_text(other) => return Err(unsupported("this cast")),
        (Some(REGCLASS | REGNAMESPACE), _) => format!("pg_fact('name', {sql})"),
        (Some(REGTYPE), _) => format!("format_type({sql}, -1)"),
        (Some(BOOL), _) => format!("CASE {sql} WHEN 0 THEN 'false' WHEN 1 THEN 'true' END"),
        (Some(array), _) if item_type(array).is_some() => {
            let items = |separator| {
                format!("(SELECT group_concat(value, '{separator}') FROM json_each({sql}))")
            };
            if element(array).is_some() {
                format!("('{{' || {} || '}}')", items(','))
            } else {
                items(' ')
            }
        }
        _ => format!("CAST({sql} AS TEXT)"),
    })
}
