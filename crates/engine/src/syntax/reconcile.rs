//! `RECONCILE a WITH b [(options)]`, which is short for a call of `reconcile`.

use concord_error::Result;
use concord_sql_compat::names::quote_string;

use super::words::Words;

/// The query that the words stand for, if they are a `RECONCILE` or an `EXPLAIN` of one.
pub fn as_query(words: &mut Words) -> Result<Option<String>> {
    let mut rest = words.clone();
    let mut sql = String::new();
    if rest.take("EXPLAIN") {
        sql += "EXPLAIN ";
        while let Some(option) = rest.take_any(&["ANALYZE", "VERBOSE"]) {
            sql += &format!("{option} ");
        }
        if rest.clone().take("(") {
            sql += &format!("({}) ", rest.parenthesized()?.remaining_text());
        }
    }
    if !rest.take("RECONCILE") {
        return Ok(None);
    }
    let mut arguments = vec![quote_string(&rest.side()?)];
    rest.expect("WITH")?;
    arguments.push(quote_string(&rest.side()?));
    if rest.take("WITH") || !rest.is_at_end() {
        for mut option in rest.list()? {
            let name = option.option_name()?.replace('"', "\"\"");
            arguments.push(format!("\"{name}\" => {}", option.remaining_text()));
        }
    }
    rest.end()?;
    *words = rest;
    Ok(Some(format!("{sql}SELECT * FROM reconcile({})", arguments.join(", "))))
}
