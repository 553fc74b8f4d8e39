//! SQL names: how they are read and quoted, and those of Concord's database and default schema.

use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

/// The one database that clients see, and also the schema of saved objects and history.
pub const DATABASE: &str = "concord";
/// The default schema, which holds the views.
pub const VIEW_SCHEMA: &str = "public";

/// A name in lower case, unless it is quoted.
pub fn normalize(ident: &Ident) -> String {
    match ident.quote_style {
        Some(_) => ident.value.clone(),
        None => ident.value.to_ascii_lowercase(),
    }
}

/// The normalized parts of a dotted name.
pub fn name_parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| part.as_ident()).map(normalize).collect()
}

/// The normalized name that a token spells, if it is a name.
pub fn token_name(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) if word.value.is_empty() => None,
        Token::Word(word) if word.quote_style.is_some() => Some(word.value.clone()),
        Token::Word(word) => Some(word.value.to_ascii_lowercase()),
        _ => None,
    }
}

/// The normalized parts of the dotted name that a text starts with.
pub fn parse_name(text: &str) -> Option<Vec<String>> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize().ok()?;
    let mut tokens = tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_)));
    let mut parts = vec![token_name(tokens.next()?)?];
    while tokens.next() == Some(&Token::Period) {
        parts.push(token_name(tokens.next()?)?);
    }
    Some(parts)
}

/// Writes text as an SQL string constant.
pub fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Writes a name in double quotes.
pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
