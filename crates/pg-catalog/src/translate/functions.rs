//! Translates calls of PostgreSQL's functions.

use concord_error::Result;
use concord_sql_compat::pg_type::{self, BOOL, INT2, INT4, INT8, JSON, OID, TEXT};
use concord_sql_compat::tree::{arguments, function_name};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArgumentClause, FunctionArguments, Ident, ObjectName, OrderByExpr,
    WindowType,
};

use super::expressions::{Typed, put_nulls_last};
use super::{Translator, unsupported};
use crate::types::{REGCLASS, REGTYPE, TEXT_ARRAY};

/// As a result type, it stands for the common type of the arguments.
const ARGUMENT_TYPE: u32 = 0;

/// Functions that SQLite has under the second name, with their result types.
const NATIVE: &[(&str, &str, u32)] = &[
    ("abs", "abs", ARGUMENT_TYPE),
    ("array_agg", "json_group_array", ARGUMENT_TYPE),
    ("bool_and", "min", BOOL),
    ("bool_or", "max", BOOL),
    ("btrim", "trim", TEXT),
    ("char_length", "length", INT4),
    ("coalesce", "coalesce", ARGUMENT_TYPE),
    ("concat", "concat", TEXT),
    ("concat_ws", "concat_ws", TEXT),
    ("count", "count", INT8),
    ("dense_rank", "dense_rank", INT8),
    ("json_build_object", "json_object", JSON),
    ("length", "length", INT4),
    ("ltrim", "ltrim", TEXT),
    ("max", "max", ARGUMENT_TYPE),
    ("min", "min", ARGUMENT_TYPE),
    ("nullif", "nullif", ARGUMENT_TYPE),
    ("rank", "rank", INT8),
    ("replace", "replace", TEXT),
    ("row_number", "row_number", INT8),
    ("rtrim", "rtrim", TEXT),
    ("string_agg", "string_agg", TEXT),
    ("strpos", "instr", INT4),
    ("sum", "sum", ARGUMENT_TYPE),
];

/// Functions of any PostgreSQL query, as SQL in which `$n` is an argument or else NULL.
const GENERAL: &[(&str, &str, u32)] = &[
    ("array_length", "nullif(json_array_length($1), 0)", INT4),
    ("array_position", "(SELECT key + 1 FROM json_each($1) WHERE value = $2)", INT4),
    (
        "array_to_string",
        "iif($1 IS NULL, NULL, (SELECT coalesce(group_concat(value, $2), '') FROM json_each($1)))",
        TEXT,
    ),
    (
        "array_remove",
        "iif($1 IS NULL, NULL, (SELECT json_group_array(value) FROM json_each($1) WHERE value IS NOT $2))",
        TEXT_ARRAY,
    ),
    ("cardinality", "json_array_length($1)", INT4),
    ("left", "iif($2 < 0, substr($1, 1, length($1) + $2), substr($1, 1, $2))", TEXT),
    ("lower", "pg_change_case($1, 0)", TEXT),
    ("starts_with", "(instr($1, $2) = 1)", BOOL),
    ("upper", "pg_change_case($1, 1)", TEXT),
];

/// Functions that only the catalog can answer, in the same form.
const CATALOG_ONLY: &[(&str, &str, u32)] = &[
    ("acldefault", "NULL", TEXT_ARRAY),
    ("col_description", "NULL", TEXT),
    ("format_type", "format_type($1, $2)", TEXT),
    ("has_any_column_privilege", "pg_is_granted(coalesce($3, $2))", BOOL),
    ("has_column_privilege", "pg_is_granted(coalesce($4, $3))", BOOL),
    ("has_database_privilege", "pg_is_granted(coalesce($3, $2))", BOOL),
    ("has_function_privilege", "pg_is_granted(coalesce($3, $2))", BOOL),
    ("has_schema_privilege", "pg_is_granted(coalesce($3, $2))", BOOL),
    ("has_table_privilege", "pg_is_granted(coalesce($3, $2))", BOOL),
    ("obj_description", "pg_fact('description', $1)", TEXT),
    ("pg_collation_is_visible", "1", BOOL),
    ("pg_database_size", "NULL", INT8),
    ("pg_encoding_to_char", "'UTF8'", TEXT),
    ("pg_function_is_visible", "1", BOOL),
    ("pg_get_constraintdef", "pg_fact('definition', $1)", TEXT),
    ("pg_get_expr", "$1", TEXT),
    ("pg_get_function_arguments", "pg_fact('arguments', $1)", TEXT),
    ("pg_get_function_identity_arguments", "pg_fact('arguments', $1)", TEXT),
    ("pg_get_function_result", "pg_fact('result', $1)", TEXT),
    ("pg_get_function_sqlbody", "NULL", TEXT),
    ("pg_get_functiondef", "NULL", TEXT),
    (
        "pg_get_indexdef",
        "iif($2, pg_item(pg_fact('columns', $1), $2 - 1), pg_fact('definition', $1))",
        TEXT,
    ),
    ("pg_get_partkeydef", "NULL", TEXT),
    ("pg_get_ruledef", "NULL", TEXT),
    ("pg_get_serial_sequence", "NULL", TEXT),
    ("pg_get_statisticsobjdef_columns", "NULL", TEXT),
    ("pg_get_triggerdef", "NULL", TEXT),
    ("pg_get_userbyid", "pg_fact('name', $1)", TEXT),
    ("pg_get_viewdef", "pg_fact('definition', $1)", TEXT),
    ("pg_has_role", "1", BOOL),
    ("pg_indexes_size", "NULL", INT8),
    ("pg_is_other_temp_schema", "0", BOOL),
    ("pg_my_temp_schema", "0", OID),
    ("pg_relation_is_publishable", "0", BOOL),
    ("pg_relation_size", "NULL", INT8),
    ("pg_size_pretty", "($1 || ' bytes')", TEXT),
    ("pg_stat_get_numscans", "NULL", INT8),
    ("pg_table_is_visible", "pg_is_visible($1)", BOOL),
    ("pg_table_size", "NULL", INT8),
    ("pg_tablespace_location", "''", TEXT),
    ("pg_total_relation_size", "NULL", INT8),
    ("pg_type_is_visible", "1", BOOL),
    ("quote_ident", "quote_ident($1)", TEXT),
    ("shobj_description", "NULL", TEXT),
    ("to_regclass", "pg_table_oid($1)", REGCLASS),
    ("to_regtype", "pg_type_oid($1)", REGTYPE),
];

/// Whether only the catalog can answer a function.
pub fn is_catalog_function(name: &str) -> bool {
    CATALOG_ONLY.iter().any(|(known, ..)| *known == name)
}

impl Translator {
    /// Translates a call whose arguments are translated.
    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<Typed> {
        let name = function_name(expr).unwrap_or_default();
        let arguments = arguments(expr);
        if let Some((_, template, oid)) =
            GENERAL.iter().chain(CATALOG_ONLY).find(|(known, ..)| *known == name)
        {
            return Ok((fill_template(template, &arguments), Some(*oid)));
        }
        if let ("array_lower" | "array_upper", [array, _]) = (name.as_str(), &arguments[..]) {
            let first = self.first_subscript(array);
            let length = format!("nullif(json_array_length({array}), 0)");
            let offset = if name == "array_upper" {
                format!("{length} - 1")
            } else {
                format!("0 * {length}")
            };
            return Ok((format!("({first} + {offset})"), Some(INT4)));
        }
        let argument_type = self.common_type(arguments);
        let Expr::Function(function) = expr else { return Err(unsupported("this call")) };
        if let ("array", FunctionArguments::Subquery(query)) = (name.as_str(), &function.args) {
            let (column, oid) = self.first_column(query);
            let sql = format!("(SELECT json_group_array({column}) FROM ({query}))");
            return Ok((sql, Some(pg_type::array(oid.unwrap_or(TEXT)))));
        }
        let native = NATIVE.iter().find(|(known, ..)| *known == name);
        let (_, native, oid) = native.ok_or_else(|| unsupported(format!("function {name}")))?;
        function.name = ObjectName::from(Ident::new(*native));
        order_keys(function).for_each(put_nulls_last);
        Ok(match (name.as_str(), argument_type) {
            ("array_agg", item) => {
                (format!("nullif({function}, '[]')"), Some(pg_type::array(item.unwrap_or(TEXT))))
            }
            ("sum", Some(INT2 | INT4)) => (function.to_string(), Some(INT8)),
            _ => (
                function.to_string(),
                if *oid == ARGUMENT_TYPE { argument_type } else { Some(*oid) },
            ),
        })
    }
}

/// The sort keys in a call's arguments and in its window.
fn order_keys(function: &mut Function) -> impl Iterator<Item = &mut OrderByExpr> {
    let mut lists = Vec::new();
    if let Some(WindowType::WindowSpec(window)) = &mut function.over {
        lists.push(&mut window.order_by);
    }
    if let FunctionArguments::List(arguments) = &mut function.args {
        for clause in &mut arguments.clauses {
            if let FunctionArgumentClause::OrderBy(keys) = clause {
                lists.push(keys);
            }
        }
    }
    lists.into_iter().flatten()
}

/// Puts the arguments in the places of `$1` to `$9`, and NULL for those that are not given.
fn fill_template(template: &str, arguments: &[&Expr]) -> String {
    let mut pieces = template.split('$');
    let mut sql = format!("({}", pieces.next().unwrap_or_default());
    for piece in pieces {
        let argument = arguments.get(usize::from(piece.as_bytes()[0] - b'1'));
        sql += &argument.map_or("NULL".into(), ToString::to_string);
        sql += &piece[1..];
    }
    sql + ")"
}
