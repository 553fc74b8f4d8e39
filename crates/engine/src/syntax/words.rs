//! A cursor over the tokens of one of our own statements.
//!
//! Its errors give a place and never quote what stands there, which may be a secret.

use std::collections::BTreeMap;

use concord_error::{Error, Result, error};
use concord_federation::names::is_query;
use concord_sql_compat::names::token_name;
use datafusion::sql::sqlparser::tokenizer::Token;
use serde::{Deserialize, Serialize};

use super::tokens::Lexeme;

/// The tokens of a statement that have not been read yet.
#[derive(Clone)]
pub struct Words<'a> {
    sql: &'a str,
    rest: &'a [Lexeme],
}

/// How a `CREATE` treats an object that exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Creation {
    New,
    OrReplace,
    IfNotExists,
}

/// The options of `WITH (name = value, …)`, by name in lower case.
pub type Options = BTreeMap<String, OptionValue>;

/// The value of one option.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OptionValue {
    /// A string, or a bare word.
    Text(String),
    Number(String),
    Boolean(bool),
    List(Vec<String>),
}

impl OptionValue {
    /// The value as text, with commas between the items of a list.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) | Self::Number(text) => text.clone(),
            Self::Boolean(value) => value.to_string(),
            Self::List(items) => items.join(","),
        }
    }
}

impl<'a> Words<'a> {
    pub fn new(sql: &'a str, tokens: &'a [Lexeme]) -> Self {
        Self { sql, rest: tokens }
    }

    /// Passes a phrase if it comes next. Its words and signs are set apart by spaces.
    pub fn take(&mut self, phrase: &str) -> bool {
        let mut rest = self.rest;
        for word in phrase.split(' ') {
            match rest.split_first() {
                Some(((_, bytes), after)) if self.sql[bytes.clone()].eq_ignore_ascii_case(word) => {
                    rest = after;
                }
                _ => return false,
            }
        }
        self.rest = rest;
        true
    }

    /// Passes the first of the phrases that comes next.
    pub fn take_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.take(phrase))
    }

    /// Passes a phrase that must come next.
    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.take(phrase) { Ok(()) } else { Err(self.expected(phrase)) }
    }

    /// The syntax error for finding something other than `what` here.
    pub fn expected(&self, what: &str) -> Error {
        match self.rest.first() {
            Some((token, _)) => {
                let (line, column) = (token.span.start.line, token.span.start.column);
                error!(Syntax, "syntax error at line {line}, column {column}: expected {what}")
            }
            None => error!(Syntax, "syntax error at end of input: expected {what}"),
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    /// Fails unless every word has been read.
    pub fn end(&self) -> Result<()> {
        if self.is_at_end() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    fn next_if<T>(&mut self, read: impl FnOnce(&Token) -> Option<T>) -> Option<T> {
        let ((token, _), rest) = self.rest.split_first()?;
        read(&token.token).inspect(|_| self.rest = rest)
    }

    /// A name: in lower case unless it is quoted.
    pub fn name(&mut self) -> Result<String> {
        self.next_if(token_name).ok_or_else(|| self.expected("a name"))
    }

    pub fn dotted_name(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.name()?];
        while self.take(".") {
            parts.push(self.name()?);
        }
        Ok(parts)
    }

    /// A quoted string. `what` names it in the error.
    pub fn string(&mut self, what: &str) -> Result<String> {
        let text = self.next_if(|token| match token {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => {
                Some(text.clone())
            }
            Token::DollarQuotedString(text) => Some(text.value.clone()),
            _ => None,
        });
        text.ok_or_else(|| self.expected(&format!("{what} in single quotes")))
    }

    pub fn number(&mut self) -> Result<String> {
        let sign = if self.take("-") { "-" } else { "" };
        let digits = self.next_if(|token| match token {
            Token::Number(digits, _) => Some(format!("{sign}{digits}")),
            _ => None,
        });
        digits.ok_or_else(|| self.expected("a number"))
    }

    /// A side of a check, written as a dotted name, a string or a query in brackets, in the form
    /// that a check takes.
    pub fn side(&mut self) -> Result<String> {
        if self.clone().take("(") {
            let inside = self.parenthesized()?;
            let query = inside.remaining_text();
            return if is_query(query) {
                Ok(query.into())
            } else {
                Err(inside.expected("a query"))
            };
        }
        self.string("a table").or_else(|_| {
            let start = self.clone();
            self.dotted_name().map_err(|_| {
                self.expected("a table, a view, a query in brackets or a quoted path")
            })?;
            let tokens = &start.rest[..start.rest.len() - self.rest.len()];
            Ok(tokens.iter().map(|(_, bytes)| &self.sql[bytes.clone()]).collect())
        })
    }

    /// Passes `CREATE [OR REPLACE] kind [IF NOT EXISTS]` if it comes next.
    pub fn create(&mut self, kind: &str) -> Option<Creation> {
        if self.take(&format!("CREATE OR REPLACE {kind}")) {
            self.take("IF NOT EXISTS");
            Some(Creation::OrReplace)
        } else if self.take(&format!("CREATE {kind} IF NOT EXISTS")) {
            Some(Creation::IfNotExists)
        } else {
            self.take(&format!("CREATE {kind}")).then_some(Creation::New)
        }
    }

    /// `WITH (name = value, …)`, or no options when `WITH` does not come next.
    pub fn with_options(&mut self) -> Result<Options> {
        if self.take("WITH") { self.options() } else { Ok(Options::new()) }
    }

    /// `(name = value, …)`. `=>` serves for `=`.
    pub fn options(&mut self) -> Result<Options> {
        let mut options = Options::new();
        for mut option in self.list()? {
            let name = option.option_name()?;
            if options.insert(name.clone(), option.value()?).is_some() {
                return Err(error!(Syntax, "option \"{name}\" is given twice"));
            }
            option.end()?;
        }
        Ok(options)
    }

    /// `name =` or `name =>`.
    pub fn option_name(&mut self) -> Result<String> {
        let name = self.name()?;
        self.take_any(&["=", "=>"]).ok_or_else(|| self.expected("="))?;
        Ok(name)
    }

    pub fn value(&mut self) -> Result<OptionValue> {
        if self.take_any(&["[", "ARRAY ["]).is_some() {
            let mut items = Vec::new();
            while !self.take("]") {
                if !items.is_empty() {
                    self.expect(",")?;
                }
                items.push(self.single_value()?.text());
            }
            return Ok(OptionValue::List(items));
        }
        self.single_value()
    }

    fn single_value(&mut self) -> Result<OptionValue> {
        if let Some(word) = self.take_any(&["TRUE", "FALSE"]) {
            return Ok(OptionValue::Boolean(word == "TRUE"));
        }
        let text = self.string("a value").or_else(|_| self.name()).map(OptionValue::Text);
        text.or_else(|_| self.number().map(OptionValue::Number))
            .map_err(|_| self.expected("a value"))
    }

    /// What stands between a pair of parentheses.
    pub fn parenthesized(&mut self) -> Result<Self> {
        self.expect("(")?;
        let inside = self.until(&Token::RParen);
        self.expect(")")?;
        Ok(inside)
    }

    /// The items between a pair of parentheses.
    pub fn list(&mut self) -> Result<Vec<Self>> {
        let mut inside = self.parenthesized()?;
        let mut items = Vec::new();
        while !inside.is_at_end() {
            items.push(inside.until(&Token::Comma));
            inside.take(",");
        }
        Ok(items)
    }

    fn until(&mut self, end: &Token) -> Self {
        self.split_where(|words| words.rest[0].0.token == *end)
    }

    /// Passes and returns the words before the first place outside brackets where `is_end` holds.
    pub fn split_where(&mut self, is_end: impl Fn(Self) -> bool) -> Self {
        let start = self.rest;
        let mut depth = 0_usize;
        while let Some(((token, _), rest)) = self.rest.split_first() {
            if depth == 0 && is_end(self.clone()) {
                break;
            }
            match token.token {
                Token::LParen | Token::LBracket => depth += 1,
                Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.rest = rest;
        }
        Self { sql: self.sql, rest: &start[..start.len() - self.rest.len()] }
    }

    /// The text of the words that are left, as it was written.
    pub fn remaining_text(&self) -> &'a str {
        match (self.rest.first(), self.rest.last()) {
            (Some((_, first)), Some((_, last))) => &self.sql[first.start..last.end],
            _ => "",
        }
    }

    pub fn skip_rest(&mut self) {
        self.rest = &[];
    }

    /// Passes and returns all the tokens that are left.
    pub(super) fn take_rest(&mut self) -> &'a [Lexeme] {
        std::mem::take(&mut self.rest)
    }
}
