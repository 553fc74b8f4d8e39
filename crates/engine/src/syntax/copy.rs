//! `COPY … TO STDOUT`. No other form of `COPY` exists, so none touches the server's files.

use concord_error::{Result, error};
use datafusion::sql::sqlparser::ast;

use super::query::parse_query;
use super::words::Words;

/// How `COPY` writes its rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CopyFormat {
    pub binary: bool,
    pub csv: bool,
    pub header: bool,
    pub delimiter: u8,
    pub null: String,
    pub quote: u8,
    pub escape: u8,
    /// `FORCE_QUOTE *`.
    pub quote_all: bool,
}

/// Parses what follows the word `COPY`: the query that gives the rows, and their format.
pub fn parse_copy(words: &mut Words) -> Result<(ast::Statement, CopyFormat)> {
    let query = if words.clone().take("(") {
        words.parenthesized()?.query()?
    } else {
        let table = words.side()?;
        let columns =
            if words.clone().take("(") { words.parenthesized()?.remaining_text() } else { "*" };
        parse_query(&format!("SELECT {columns} FROM {table}"))?
    };
    if !words.take("TO STDOUT") {
        return Err(error!(Unsupported, "COPY is supported only with TO STDOUT")
            .with_hint("psql's \\copy saves a result in a file on the client."));
    }
    words.take("WITH");
    let mut options = Vec::new();
    if words.clone().take("(") {
        for mut option in words.list()? {
            let name = option.name()?;
            let value = match name.as_str() {
                _ if option.is_at_end() => "true".into(),
                "force_quote" => option.expect("*").map(|()| "true".into())?,
                _ => option.value()?.text(),
            };
            option.end()?;
            options.push((name, value));
        }
    }
    while !words.is_at_end() {
        options.push(bare_option(words)?);
    }
    Ok((query, format(&options)?))
}

/// An option in the older form, without parentheses.
fn bare_option(words: &mut Words) -> Result<(String, String)> {
    if words.take("FORCE QUOTE *") {
        return Ok(("force_quote".into(), "true".into()));
    }
    let name = words.name()?;
    Ok(match name.as_str() {
        "csv" | "binary" => ("format".into(), name),
        "header" => (name, "true".into()),
        _ => {
            words.take("AS");
            (name, words.string("a value")?)
        }
    })
}

fn format(options: &[(String, String)]) -> Result<CopyFormat> {
    let is = |format: &str| {
        options.iter().any(|(name, value)| name == "format" && value.eq_ignore_ascii_case(format))
    };
    let csv = is("csv");
    let mut format = CopyFormat {
        binary: is("binary"),
        csv,
        header: false,
        delimiter: if csv { b',' } else { b'\t' },
        null: if csv { "" } else { "\\N" }.into(),
        quote: b'"',
        escape: 0,
        quote_all: false,
    };
    for (name, value) in options {
        let invalid =
            || error!(InvalidArgument, "invalid value for COPY option \"{name}\": \"{value}\"");
        let byte = || match value.as_bytes() {
            [byte] if !b"\r\n\0".contains(byte) => Ok(*byte),
            _ => Err(invalid()),
        };
        match (name.as_str(), value.to_lowercase().as_str()) {
            ("format", "text" | "csv" | "binary") | ("encoding", "utf8" | "utf-8") => {}
            ("header", "true" | "on" | "1") => format.header = true,
            ("header", "false" | "off" | "0") => format.header = false,
            ("format" | "encoding" | "header", _) => return Err(invalid()),
            ("delimiter", _) => format.delimiter = byte()?,
            ("quote", _) => format.quote = byte()?,
            ("escape", _) => format.escape = byte()?,
            ("null", _) => format.null.clone_from(value),
            ("force_quote", _) => format.quote_all = true,
            _ => return Err(error!(Syntax, "COPY option \"{name}\" is not recognized")),
        }
    }
    if format.escape == 0 {
        format.escape = format.quote;
    }
    Ok(format)
}
