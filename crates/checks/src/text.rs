//! Numbers, lists and JSON objects as text for people.

use std::fmt::Display;

/// `1234567` as `1,234,567`.
pub fn grouped(number: impl ToString) -> String {
    let text = number.to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{sign}{}", groups.join(","))
}

/// `1 row`, `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `"a", "b"`.
pub fn quoted_list(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().map(|name| format!("\"{name}\"")).collect::<Vec<_>>().join(", ")
}

/// A column's name as standard SQL writes it: in double quotes unless it is plain lower case.
pub fn sql_name(name: &str) -> String {
    // The reserved words that columns are most often named by.
    const RESERVED: [&str; 14] = [
        "check", "column", "default", "desc", "end", "from", "group", "index", "key", "limit",
        "order", "table", "to", "user",
    ];
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED.contains(&name);
    if is_plain { name.into() } else { concord_dialects::quote_with('"', name) }
}

/// A JSON object, from names with values that are JSON already.
pub fn json_object<'a>(members: impl Iterator<Item = (&'a str, String)>) -> String {
    let members = members.map(|(name, value)| format!("{}:{value}", serde_json::Value::from(name)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}
