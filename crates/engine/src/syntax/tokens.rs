//! Cuts text into tokens, and tokens into statements.

use concord_error::{Result, error};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

/// A token and its bytes in the text.
pub type Lexeme = (TokenWithSpan, std::ops::Range<usize>);

/// The tokens of a text, without spaces and comments.
pub fn tokenize(sql: &str) -> Result<Vec<Lexeme>> {
    let tokens =
        Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(|cause| {
            let Location { line, column } = cause.location;
            error!(
                Syntax,
                "syntax error at line {line}, column {column}: {}",
                cause.message.to_lowercase()
            )
        })?;
    let mut characters = sql.chars();
    let mut here = Location::new(1, 1);
    let mut offset_of = |location: Location| {
        while here < location
            && let Some(character) = characters.next()
        {
            here = match character {
                '\n' => Location::new(here.line + 1, 1),
                _ => Location::new(here.line, here.column + 1),
            };
        }
        sql.len() - characters.as_str().len()
    };
    let tokens = tokens.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
    let lexemes = tokens.map(|token| {
        let bytes = offset_of(token.span.start)..offset_of(token.span.end);
        (token, bytes)
    });
    Ok(lexemes.collect())
}

/// The tokens of each statement that is not empty.
pub fn split_statements(tokens: &[Lexeme]) -> impl Iterator<Item = &[Lexeme]> {
    let statements = tokens.split(|(token, _)| token.token == Token::SemiColon);
    statements.filter(|tokens| !tokens.is_empty())
}

/// Whether the text ends with a semicolon that is outside every string and comment.
pub fn is_complete(sql: &str) -> bool {
    tokenize(sql)
        .is_ok_and(|tokens| tokens.last().is_some_and(|(last, _)| last.token == Token::SemiColon))
}
