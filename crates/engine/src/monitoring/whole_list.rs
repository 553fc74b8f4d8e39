//! Tells whether a monitor's query gives a list of differences as it comes.
//!
//! Findings are drawn from every difference, and quote values. They are kept only for such a query,
//! so that the history holds no row and no column that a query has left out.

use concord_sql_compat::names::name_parts;
use datafusion::sql::sqlparser::ast::{SetExpr, Statement, TableFactor};

/// The functions that list differences and can sum them up as findings.
const EXPLAINED: [&str; 2] = ["reconcile_diff", "reconcile_explain"];

/// Whether a query is `SELECT * FROM` one of those functions, with at most an `ORDER BY` after it.
pub fn gives_whole_list(statement: &Statement) -> bool {
    let Statement::Query(query) = statement else { return false };
    let SetExpr::Select(select) = &*query.body else { return false };
    let Some(call) = select.from.first().map(|from| &from.relation) else { return false };
    let TableFactor::Table { name, args: Some(_), .. } = call else { return false };
    let function = name_parts(name).pop().unwrap_or_default().to_lowercase();
    let order = query.order_by.as_ref().map(|order| format!(" {order}")).unwrap_or_default();
    EXPLAINED.contains(&function.as_str())
        && query.to_string() == format!("SELECT * FROM {call}{order}")
}
