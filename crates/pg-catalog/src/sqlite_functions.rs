//! The functions that translated queries call and SQLite lacks, written in Rust.

use std::sync::Arc;

use concord_sql_compat::names::quote_name;
use concord_sql_compat::pg_type::{self, parse_array, sql_name};
use datafusion::sql::sqlparser::keywords::{
    ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS,
};
use regex::RegexBuilder;
use rusqlite::functions::{Context as Call, FunctionFlags};
use rusqlite::types::Value;
use rusqlite::{Connection, Error, Result};

use crate::contents::Client;
use crate::facts::{Fact, Facts};

const MAX_SERIES: i64 = 100_000;

/// What the functions know of the catalog and of the session that asks.
#[derive(Default)]
pub struct Context {
    pub facts: Arc<Facts>,
    pub client: Client,
}

impl Context {
    fn table_oid(&self, name: &str) -> Option<u32> {
        self.facts.table_oid(name, &self.client.search_path)
    }
}

type Function = fn(&Call, &Context) -> Result<Value>;

/// Each function's name, number of arguments and body. It gives NULL when its first argument is
/// NULL.
const FUNCTIONS: &[(&str, i32, Function)] = &[
    ("format_type", 2, |call, _| {
        let name = sql_name(call.get(0)?, call.get::<Option<i32>>(1)?.unwrap_or(-1));
        Ok(name.unwrap_or_else(|| "-".into()).into())
    }),
    ("pg_all_settings", 0, |_, context| {
        let settings = context.client.settings.iter().cloned();
        Ok(settings.collect::<serde_json::Value>().to_string().into())
    }),
    ("pg_array", 1, |call, _| {
        let items =
            parse_array(&text(call, 0)?).ok_or_else(|| failure("malformed array literal"))?;
        let item = |text: Option<String>| match text.as_ref().map(|text| text.parse::<i64>()) {
            Some(Ok(number)) if Some(number.to_string()) == text => number.into(),
            _ => serde_json::Value::from(text),
        };
        Ok(items.into_iter().map(item).collect::<serde_json::Value>().to_string().into())
    }),
    ("pg_change_case", 2, |call, _| {
        let text = text(call, 0)?;
        Ok(if call.get(1)? { text.to_uppercase() } else { text.to_lowercase() }.into())
    }),
    ("pg_fact", 2, |call, context| {
        let oid = match call.get(1)? {
            Value::Integer(oid) => u32::try_from(oid).ok(),
            Value::Text(name) => context.table_oid(&name),
            _ => None,
        };
        let key = Fact::from_name(&text(call, 0)?).zip(oid);
        Ok(key.and_then(|key| context.facts.texts.get(&key)).cloned().into())
    }),
    ("pg_is_granted", 1, |call, _| {
        let rights = text(call, 0)?.to_lowercase();
        Ok(["select", "usage", "connect", "execute"]
            .iter()
            .any(|right| rights.contains(right))
            .into())
    }),
    ("pg_is_visible", 1, |call, context| {
        let schema = context.facts.texts.get(&(Fact::Schema, call.get(0)?));
        let is_visible = |schema: &String| match schema.as_str() {
            "pg_catalog" => true,
            "information_schema" => context.client.search_path.contains(schema),
            _ => context.client.sees_every_schema() || context.client.search_path.contains(schema),
        };
        Ok(schema.map(is_visible).into())
    }),
    ("pg_item", 2, |call, _| {
        let items: Vec<serde_json::Value> =
            serde_json::from_str(&text(call, 0)?).map_err(failure)?;
        let index = call.get::<Option<i64>>(1)?.and_then(|index| usize::try_from(index).ok());
        Ok(index.and_then(|index| items.get(index)).map_or(Value::Null, from_json))
    }),
    ("pg_keywords", 0, |_, _| {
        let words = RESERVED_FOR_COLUMN_ALIAS.iter().map(|word| word.to_string().to_lowercase());
        Ok(words.collect::<serde_json::Value>().to_string().into())
    }),
    ("pg_like", 4, |call, _| is_match(call, |pattern| Ok(like_as_regex(pattern, &text(call, 3)?)))),
    ("pg_regex", 3, |call, _| is_match(call, |pattern| Ok(pattern.into()))),
    ("pg_series", 2, |call, _| {
        let (first, Some(last)): (i64, Option<i64>) = (call.get(0)?, call.get(1)?) else {
            return Ok(Value::Null);
        };
        if last.saturating_sub(first) > MAX_SERIES {
            return Err(failure("a series in a catalog query is too long"));
        }
        Ok(format!("{:?}", (first..=last).collect::<Vec<_>>()).into())
    }),
    ("pg_table_oid", 1, |call, context| Ok(context.table_oid(&text(call, 0)?).into())),
    ("pg_type_oid", 1, |call, _| {
        let name = text(call, 0)?;
        Ok(name.parse().ok().or_else(|| pg_type::from_name(&name)).into())
    }),
    ("quote_ident", 1, |call, _| Ok(quote_ident(&text(call, 0)?).into())),
];

/// Adds the functions to a connection.
pub fn register(connection: &Connection, context: Context) -> Result<()> {
    let context = Arc::new(context);
    let flags = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    for &(name, arguments, function) in FUNCTIONS {
        let context = context.clone();
        connection.create_scalar_function(name, arguments, flags, move |call| {
            let is_null = !call.is_empty() && call.get_raw(0) == rusqlite::types::ValueRef::Null;
            if is_null { Ok(Value::Null) } else { function(call, &context) }
        })?;
    }
    Ok(())
}

/// An argument as text.
fn text(call: &Call, position: usize) -> Result<String> {
    Ok(match call.get(position)? {
        Value::Integer(number) => number.to_string(),
        _ => call.get(position)?,
    })
}

/// An item of a JSON array as one of SQLite's values.
pub fn from_json(value: &serde_json::Value) -> Value {
    match value {
        serde_json::Value::Null => Value::Null,
        serde_json::Value::String(text) => text.clone().into(),
        other => other.as_i64().map_or_else(|| other.to_string().into(), Value::Integer),
    }
}

/// Matches a text with a pattern. The arguments are the text, the pattern, and whether to ignore
/// case.
fn is_match(call: &Call, as_regex: impl Fn(&str) -> Result<String>) -> Result<Value> {
    if call.get_raw(1) == rusqlite::types::ValueRef::Null {
        return Ok(Value::Null);
    }
    let regex = call.get_or_create_aux(1, |_| {
        let mut builder = RegexBuilder::new(&as_regex(&text(call, 1)?)?);
        builder.case_insensitive(call.get(2)?).dot_matches_new_line(true).build().map_err(failure)
    })?;
    Ok(regex.is_match(&text(call, 0)?).into())
}

fn like_as_regex(pattern: &str, escape: &str) -> String {
    let (mut regex, mut characters) = (String::from("^"), pattern.chars());
    while let Some(character) = characters.next() {
        regex += &match character {
            _ if escape.starts_with(character) => {
                regex::escape(&characters.next().unwrap_or(character).to_string())
            }
            '%' => ".*".into(),
            '_' => ".".into(),
            _ => regex::escape(&character.to_string()),
        };
    }
    regex + "$"
}

/// Quotes a name only where it must be, as PostgreSQL's function of this name does.
pub fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '_'));
    let keyword = ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str());
    let is_reserved =
        keyword.is_ok_and(|index| RESERVED_FOR_COLUMN_ALIAS.contains(&ALL_KEYWORDS_INDEX[index]));
    if is_plain && !is_reserved { name.into() } else { quote_name(name) }
}

fn failure(cause: impl ToString) -> Error {
    Error::UserFunctionError(cause.to_string().into())
}
