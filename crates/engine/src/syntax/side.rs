//! Reads a side of a check that is written as a query.

use concord_error::{Result, error};
use concord_federation::files::redact;
use datafusion::sql::sqlparser::ast::Statement;

use super::tokens::{Lexeme, split_statements, tokenize};
use super::words::Words;

/// Gives the query's label and its syntax tree. The label is the query in brackets, on one line,
/// without comments, and with the secrets of its URLs hidden.
pub fn parse_side(sql: &str) -> Result<(String, Statement)> {
    let tokens = tokenize(sql)?;
    let [tokens] = split_statements(&tokens).collect::<Vec<_>>()[..] else {
        return Err(error!(Syntax, "a side must be one query"));
    };
    let query = Words::new(sql, tokens).query()?;
    Ok((format!("({})", on_one_line(sql, tokens)), query))
}

fn on_one_line(sql: &str, tokens: &[Lexeme]) -> String {
    let mut line = String::new();
    let mut previous_end = None;
    for (_, bytes) in tokens {
        if previous_end.is_some_and(|end| end < bytes.start) {
            line.push(' ');
        }
        let text = &sql[bytes.clone()];
        match text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            Some(inside) => line += &format!("'{}'", redact(inside)),
            None => line += &redact(text),
        }
        previous_end = Some(bytes.end);
    }
    line
}
