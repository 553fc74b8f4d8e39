//! PostgreSQL's arrays as JSON, for an array whose partner is JSON.

use crate::ArrayElement;
use crate::value::is_finite;

/// Respells an array as JSON. `None` for one that does not start at 1, which has no counterpart.
pub fn to_json(mut text: &str, element: ArrayElement) -> Option<String> {
    let mut json = String::with_capacity(text.len());
    text.starts_with('{').then_some(())?;
    let comma = if element == ArrayElement::Box { ';' } else { ',' };
    let marks = [('{', '['), ('}', ']'), (comma, ',')];
    while let Some(first) = text.chars().next() {
        text = match first {
            _ if let Some((_, mark)) = marks.iter().find(|(from, _)| *from == first) => {
                json.push(*mark);
                &text[1..]
            }
            '"' => {
                let (item, rest) = unquote(&text[1..])?;
                json += &spell(&item, element);
                rest
            }
            _ => {
                let (item, rest) = text.split_at(text.find([comma, '}'])?);
                json += &if item == "NULL" { "null".into() } else { spell(item, element) };
                rest
            }
        };
    }
    Some(json)
}

/// The text up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut item, mut rest) = (String::new(), text.chars());
    loop {
        match rest.next()? {
            '"' => return Some((item, rest.as_str())),
            '\\' => item.push(rest.next()?),
            other => item.push(other),
        }
    }
}

/// One element as a JSON value.
fn spell(item: &str, element: ArrayElement) -> String {
    match element {
        ArrayElement::Json => item.into(),
        ArrayElement::Boolean => (item == "t").to_string(),
        ArrayElement::Number if is_finite(item) => item.into(),
        ArrayElement::Number | ArrayElement::Box | ArrayElement::Text => {
            serde_json::Value::from(item).to_string()
        }
    }
}
