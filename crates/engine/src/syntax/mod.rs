//! From text to statements: ours by their first words, and queries by sqlparser.

mod copy;
mod query;
mod words;

use std::sync::Arc;

use concord_error::{Result, error};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::commands::{self, Command, Declare};
use crate::limits::{MAX_STATEMENT_BYTES, statement_too_long};
use crate::{Literal, parameters};

pub use copy::CopyFormat;
pub(crate) use query::{Reads, name_parts, normalize, parse_query};
pub(crate) use words::{Creation, Words, quote};
pub use words::{OptionValue, Options};

#[derive(Clone)]
pub struct Statement {
    text: Arc<str>,
    parameter_count: usize,
    pub(crate) kind: Kind,
}

#[derive(Clone)]
pub(crate) enum Kind {
    /// A query, or `EXPLAIN` of one.
    Query(Arc<ast::Statement>),
    Copy(Arc<ast::Statement>, CopyFormat),
    Declare(Declare, Arc<ast::Statement>),
    /// Of one prepared statement or of all. They belong to the protocol, not to the session.
    Deallocate(Option<String>),
    Command(Arc<dyn crate::commands::AnyCommand>),
}

impl Kind {
    pub fn command(command: impl Command + 'static) -> Self {
        Self::Command(Arc::new(command))
    }

    pub fn query(sql: &str) -> Result<Self> {
        Ok(Self::Query(Arc::new(parse_query(sql)?)))
    }

    /// The syntax tree of the statement's query, if it has one.
    pub fn tree(&self) -> Option<&ast::Statement> {
        match self {
            Self::Query(tree) | Self::Copy(tree, _) | Self::Declare(_, tree) => Some(tree),
            Self::Deallocate(_) | Self::Command(_) => None,
        }
    }
}

/// Parses a script. Any statement that does not parse fails the whole.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    let tokens = tokenize(sql)?;
    let statements = tokens.split(|(token, _)| token.token == Token::SemiColon);
    let statements = statements.filter(|tokens| !tokens.is_empty());
    statements.map(|tokens| Statement::parse(Words::new(sql, tokens))).collect()
}

/// The parts of a dotted name.
pub(crate) fn parse_name(text: &str) -> Result<Vec<String>> {
    Words::new(text, &tokenize(text)?).dotted_name()
}

/// Whether the text ends with a semicolon that is outside every string and comment.
pub fn is_complete(sql: &str) -> bool {
    tokenize(sql)
        .is_ok_and(|tokens| tokens.last().is_some_and(|(last, _)| last.token == Token::SemiColon))
}

impl Statement {
    fn parse(mut words: Words) -> Result<Self> {
        let text = words.remaining_text();
        if text.len() > MAX_STATEMENT_BYTES {
            return Err(statement_too_long());
        }
        let kind = match commands::parse(&mut words)? {
            Some(kind) => kind,
            None if words.take("COPY") => copy::parse(&mut words)?,
            None => Kind::Query(Arc::new(words.query()?)),
        };
        words.end()?;
        let parameter_count = kind.tree().map_or(Ok(0), parameters::count)?;
        Ok(Self { text: text.into(), parameter_count, kind })
    }

    /// The statement as it was written. It may hold secrets: see [`Self::printable_text`].
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A query's text, or the words of any other statement up to its first string.
    pub fn printable_text(&self) -> &str {
        match self.kind {
            Kind::Command(_) => self.text.split(['\'', '$']).next().unwrap_or_default().trim_end(),
            _ => &self.text,
        }
    }

    pub fn parameter_count(&self) -> usize {
        self.parameter_count
    }

    /// The statement with values in the places of `$1`, `$2` and so on.
    pub fn bind(&self, values: &[Literal]) -> Result<Self> {
        if values.len() < self.parameter_count {
            let (given, wanted) = (values.len(), self.parameter_count);
            return Err(error!(
                InvalidArgument,
                "statement takes {wanted} parameters, not {given}"
            ));
        }
        let mut kind = self.kind.clone();
        if self.parameter_count > 0
            && let Kind::Query(tree) | Kind::Copy(tree, _) | Kind::Declare(_, tree) = &mut kind
        {
            parameters::bind(Arc::make_mut(tree), values);
        }
        Ok(Self { text: self.text.clone(), parameter_count: 0, kind })
    }

    /// How to write the rows, when this is `COPY … TO STDOUT`.
    pub fn copy_format(&self) -> Option<&CopyFormat> {
        if let Kind::Copy(_, format) = &self.kind { Some(format) } else { None }
    }

    /// Whether this is a `DEALLOCATE` that covers the prepared statement of this name.
    pub fn deallocates(&self, prepared: &str) -> bool {
        matches!(&self.kind, Kind::Deallocate(name) if name.as_ref().is_none_or(|name| name == prepared))
    }

    /// Whether this only reads, so that no later statement depends on it.
    pub fn is_query(&self) -> bool {
        matches!(self.kind, Kind::Query(_) | Kind::Copy(..))
    }
}

impl std::fmt::Debug for Statement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.printable_text())
    }
}

/// A token and its bytes in the text.
type Lexeme = (TokenWithSpan, std::ops::Range<usize>);

/// The tokens of a text, without spaces and comments.
fn tokenize(sql: &str) -> Result<Vec<Lexeme>> {
    let tokens =
        Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(|cause| {
            let Location { line, column } = cause.location;
            error!(
                Syntax,
                "syntax error at line {line}, column {column}: {}",
                cause.message.to_lowercase()
            )
        })?;
    let (mut characters, mut here) = (sql.chars(), Location::new(1, 1));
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
