//! Translates what a `FROM` clause reads: tables, subqueries and set-returning functions.

use std::collections::HashMap;

use concord_error::Result;
use concord_sql_compat::names::{name_parts, normalize, quote_name};
use concord_sql_compat::pg_type::{INT4, INT8, TEXT};
use concord_sql_compat::tree::{arguments, function_name, table_alias, unnamed_arguments};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Select, SetExpr, TableAlias,
    TableFactor, TableFunctionArgs,
};

use super::{Translator, raw, unsupported};

/// The table that the set-returning functions of a select list step through together.
pub const STEPS: &str = "\"#steps\"";

const SET_FUNCTIONS: [&str; 4] =
    ["unnest", "generate_series", "generate_subscripts", "_pg_expandarray"];

impl Translator {
    /// Translates one table, subquery or function.
    pub(super) fn table(&mut self, table: &mut TableFactor) -> Result<()> {
        match table {
            TableFactor::Table { name, args: None, alias, .. } => {
                let parts = name_parts(name);
                let (table_name, schema) =
                    parts.split_last().ok_or_else(|| unsupported("this name"))?;
                let is_information_schema =
                    schema.last().is_some_and(|schema| schema == "information_schema");
                let stored = if is_information_schema {
                    format!("information_schema.{table_name}")
                } else {
                    table_name.clone()
                };
                *name = ObjectName::from(Ident::new(quote_name(&stored)));
                quote_in_place(&mut alias.get_or_insert_with(|| table_alias(table_name)).name);
            }
            TableFactor::Derived { lateral: true, .. } => return Err(unsupported("LATERAL")),
            TableFactor::Derived { subquery, alias: Some(alias), .. } => {
                quote_in_place(&mut alias.name);
                if !alias.columns.is_empty() {
                    self.name_columns(alias, &subquery.body);
                    let names: Vec<String> =
                        alias.columns.drain(..).map(|column| column.to_string()).collect();
                    let sql = format!(
                        "(WITH named ({}) AS ({subquery}) SELECT * FROM named)",
                        names.join(", ")
                    );
                    *table = raw_table(sql, Some(alias.clone()));
                }
            }
            _ => {
                if let Some((name, arguments, alias)) = as_call(table) {
                    *table = self.table_function(&name, &arguments, &alias)?;
                }
            }
        }
        Ok(())
    }

    /// Quotes the column names of `alias (a, b)`, and gives them the types of the query that they
    /// name.
    pub(super) fn name_columns(&mut self, alias: &mut TableAlias, body: &SetExpr) {
        let types = self.column_types(body).unwrap_or_default();
        for (column, oid) in alias.columns.iter_mut().zip(types) {
            quote_in_place(&mut column.name);
            self.types.extend(oid.map(|oid| (column.name.to_string(), oid)));
        }
    }

    /// Makes `json_each` of a function in `FROM`.
    fn table_function(
        &mut self,
        name: &str,
        arguments: &[&Expr],
        alias: &TableAlias,
    ) -> Result<TableFactor> {
        let (array, item) = match name {
            _ if SET_FUNCTIONS.contains(&name) => self.set_as_array(name, arguments)?,
            "pg_get_keywords" => ("pg_keywords()".into(), TEXT),
            "pg_partition_ancestors" | "pg_partition_tree" => ("NULL".into(), TEXT),
            _ => return Err(unsupported(format!("function {name}"))),
        };
        let table = quote_name(&normalize(&alias.name));
        self.types.extend([(format!("{table}.value"), item), (format!("({table}.key + 1)"), INT8)]);
        Ok(json_each(array, table))
    }

    /// The values of a set-returning function as an array, and their type.
    pub(super) fn set_as_array(&self, name: &str, arguments: &[&Expr]) -> Result<(String, u32)> {
        Ok(match (name, arguments) {
            ("generate_series", [first, last]) => (format!("pg_series({first}, {last})"), INT4),
            ("generate_subscripts", [array, _]) => {
                let first = self.first_subscript(array);
                (format!("pg_series({first}, json_array_length({array}) - 1 + {first})"), INT4)
            }
            ("unnest" | "_pg_expandarray", [array]) => {
                (self.as_array(array), self.item_type(array).unwrap_or(TEXT))
            }
            _ => return Err(unsupported(format!("this form of {name}"))),
        })
    }
}

/// The function, arguments and alias of a call in `FROM`.
fn as_call(table: &TableFactor) -> Option<(String, Vec<&Expr>, TableAlias)> {
    let (name, arguments, alias) = match table {
        TableFactor::Table { name, args: Some(TableFunctionArgs { args, .. }), alias, .. }
        | TableFactor::Function { name, args, alias, .. } => {
            (name_parts(name).pop()?, unnamed_arguments(args), alias)
        }
        TableFactor::UNNEST { array_exprs, alias, .. } => {
            ("unnest".into(), array_exprs.iter().collect(), alias)
        }
        _ => return None,
    };
    let alias = alias.clone().unwrap_or_else(|| table_alias(&name));
    Some((name, arguments, alias))
}

/// For each function in a `FROM`, the names of its columns and the SQL that reads them.
pub fn function_columns(select: &Select) -> HashMap<Vec<String>, String> {
    let joined = select.from.iter().flat_map(|from| from.joins.iter().map(|join| &join.relation));
    let mut renames = HashMap::new();
    for (function, _, alias) in
        select.from.iter().map(|from| &from.relation).chain(joined).filter_map(as_call)
    {
        let table = normalize(&alias.name);
        let mut columns: Vec<String> =
            alias.columns.iter().map(|column| normalize(&column.name)).collect();
        match function.as_str() {
            _ if !columns.is_empty() => {}
            "pg_get_keywords" => columns.push("word".into()),
            "pg_partition_ancestors" | "pg_partition_tree" => columns.push("relid".into()),
            "_pg_expandarray" => columns.extend(["x".into(), "n".into()]),
            _ => columns.extend([table.clone(), "ordinality".into()]),
        }
        let readings =
            [format!("{}.value", quote_name(&table)), format!("({}.key + 1)", quote_name(&table))];
        for (column, sql) in columns.into_iter().zip(readings) {
            renames.insert(vec![table.clone(), column.clone()], sql.clone());
            renames.insert(vec![column], sql);
        }
    }
    renames
}

/// The call of a set-returning function, as its name and arguments.
pub fn set_function_call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let name = function_name(expr).filter(|name| SET_FUNCTIONS.contains(&name.as_str()))?;
    Some((name, arguments(expr)))
}

/// Builds `json_each(array) AS alias`, which has a row for each item.
pub fn json_each(array: String, alias: String) -> TableFactor {
    let mut table = raw_table(
        "json_each".into(),
        Some(TableAlias { name: Ident::new(alias), ..table_alias("") }),
    );
    if let TableFactor::Table { args, .. } = &mut table {
        let array = FunctionArg::Unnamed(FunctionArgExpr::Expr(raw(array)));
        *args = Some(TableFunctionArgs { args: vec![array], settings: None });
    }
    table
}

/// Finished SQL in the place of a table.
pub fn raw_table(sql: String, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Table {
        name: ObjectName::from(Ident::new(sql)),
        alias,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// Quotes a name. Every name is quoted, since SQLite reserves words that PostgreSQL does not.
pub fn quote_in_place(name: &mut Ident) {
    *name = Ident::new(quote_name(&normalize(name)));
}
