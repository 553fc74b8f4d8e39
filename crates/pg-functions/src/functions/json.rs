//! The operators and functions of `json` and `jsonb`.
//!
//! Both are held as text. A part of a document is cut out of that text, so `json` keeps its
//! spelling, and `jsonb` stays in the form that it prints in.

use concord_canon::JsonMembers;
use concord_error::{Result, error};
use serde_json::value::RawValue;

use crate::datum::Datum;
use crate::json::{Json, MAX_DEPTH, parse_as, quote, unquote};
use crate::overload::{Body, Call, Catalog};
use crate::text;
use crate::types::Type::{self, Any, Bool, Int4, Jsonb, Text};
use crate::zone::Zone;

pub fn add(catalog: &mut Catalog) {
    // Plain text is taken for `json`, which comes first.
    for ty in [Type::Json, Jsonb] {
        let name = |json, jsonb| if ty == Jsonb { jsonb } else { json };
        let document = [ty.clone()];
        for (operator, as_text, step) in
            [("->", "->>", Text), ("->", "->>", Int4), ("#>", "#>>", Text.array())]
        {
            let operands = [ty.clone(), step];
            catalog.add(operator, &operands, ty.clone(), |call| Ok(step_into(call)?.into()));
            catalog.add(as_text, &operands, Text, |call| unwrapped(step_into(call)?));
        }
        let path = [ty.clone(), Text];
        let part: Body = |call| Ok(follow_arguments(call)?.into());
        let part_text: Body = |call| unwrapped(follow_arguments(call)?);
        catalog
            .add(name("json_extract_path", "jsonb_extract_path"), &path, ty.clone(), part)
            .variadic(Text);
        catalog
            .add(name("json_extract_path_text", "jsonb_extract_path_text"), &path, Text, part_text)
            .variadic(Text);
        catalog.add(name("json_typeof", "jsonb_typeof"), &document, Text, type_name);
        catalog.add(name("json_array_length", "jsonb_array_length"), &document, Int4, |call| {
            Ok(elements(call)?.len().into())
        });
        catalog.add(
            name("json_array_elements", "jsonb_array_elements"),
            &document,
            ty.clone().array(),
            |call| Ok(Datum::Array(elements(call)?.into_iter().map(Datum::from).collect())),
        );
        catalog.add(
            name("json_array_elements_text", "jsonb_array_elements_text"),
            &document,
            Text.array(),
            |call| {
                let texts = elements(call)?.into_iter().map(|element| unwrapped(Some(element)));
                texts.collect::<Result<_>>().map(Datum::Array)
            },
        );
        catalog.add(
            name("json_object_keys", "jsonb_object_keys"),
            &document,
            Text.array(),
            |call| {
                let members = members(whole(call)?)?.ok_or_else(|| wrong_kind("an object"))?;
                Ok(Datum::Array(members.0.iter().map(|(key, _)| Datum::from(&**key)).collect()))
            },
        );
    }
    add_builders(catalog);
    add_jsonb_operators(catalog);
}

fn add_builders(catalog: &mut Catalog) {
    let builders: [(&str, &str, Body, Body); 2] = [
        (
            "json_build_array",
            "jsonb_build_array",
            |call| Ok(build_array(call)?.into()),
            |call| as_jsonb(&build_array(call)?),
        ),
        (
            "json_build_object",
            "jsonb_build_object",
            |call| Ok(build_object(call)?.into()),
            |call| as_jsonb(&build_object(call)?),
        ),
    ];
    for (json, jsonb, json_body, jsonb_body) in builders {
        catalog.add(json, &[], Type::Json, json_body).variadic(Any).called_on_null();
        catalog.add(jsonb, &[], Jsonb, jsonb_body).variadic(Any).called_on_null();
    }
    catalog.add("to_json", &[Any], Type::Json, |call| Ok(argument_json(call, 0).into()));
    catalog.add("to_jsonb", &[Any], Jsonb, |call| as_jsonb(&argument_json(call, 0)));
    catalog.add("json_agg of", &[Type::Element.array()], Type::Json, |call| {
        Ok(array_json(call[0].array()?, &call.types[0], ", ", call.zone).into())
    });
}

fn add_jsonb_operators(catalog: &mut Catalog) {
    let pair = [Jsonb, Jsonb];
    catalog.add("@>", &pair, Bool, |call| Ok(parsed(call, 0)?.contains(&parsed(call, 1)?).into()));
    catalog.add("<@", &pair, Bool, |call| Ok(parsed(call, 1)?.contains(&parsed(call, 0)?).into()));
    catalog.add("?", &[Jsonb, Text], Bool, |call| {
        Ok(parsed(call, 0)?.has_key(call[1].text()?).into())
    });
    catalog.add("?|", &[Jsonb, Text.array()], Bool, |call| {
        let document = parsed(call, 0)?;
        Ok(keys(&call[1]).iter().any(|key| document.has_key(key)).into())
    });
    catalog.add("?&", &[Jsonb, Text.array()], Bool, |call| {
        let document = parsed(call, 0)?;
        Ok(keys(&call[1]).iter().all(|key| document.has_key(key)).into())
    });
    catalog.add("||", &pair, Jsonb, |call| {
        let items =
            |document| if let Json::Array(items) = document { items } else { vec![document] };
        let joined = match (parsed(call, 0)?, parsed(call, 1)?) {
            (Json::Object(left), Json::Object(right)) => {
                Json::object(left.into_iter().chain(right))
            }
            (left, right) => Json::Array([items(left), items(right)].concat()),
        };
        Ok(joined.to_string().into())
    });
    for removed in [Text, Text.array()] {
        catalog.add("-", &[Jsonb, removed], Jsonb, |call| {
            let (mut document, keys) = (parsed(call, 0)?, keys(&call[1]));
            match &mut document {
                Json::Object(members) => members.retain(|(key, _)| !keys.contains(&key.as_str())),
                Json::Array(items) => {
                    items.retain(
                        |item| !matches!(item, Json::String(text) if keys.contains(&text.as_str())),
                    );
                }
                _ => return Err(wrong_kind("an object or an array")),
            }
            Ok(document.to_string().into())
        });
    }
}

fn wrong_kind(wanted: &str) -> concord_error::Error {
    error!(InvalidArgument, "the JSON value is not {wanted}")
}

fn parsed(call: &Call, position: usize) -> Result<Json> {
    Json::parse(call[position].text()?)
}

fn as_jsonb(text: &str) -> Result<Datum> {
    Ok(Json::parse(text)?.to_string().into())
}

/// One key, or those of an array that are not NULL.
fn keys(value: &Datum) -> Vec<&str> {
    let values = value.array().unwrap_or(std::slice::from_ref(value));
    values.iter().filter_map(|key| key.text().ok()).collect()
}

/// The first argument without the spaces around it.
fn whole<'a>(call: &'a Call) -> Result<&'a str> {
    Ok(parse_as::<&RawValue>(call[0].text()?)?.get())
}

fn members(document: &str) -> Result<Option<JsonMembers<'_>>> {
    document.starts_with('{').then(|| parse_as(document)).transpose()
}

fn items(document: &str) -> Result<Option<Vec<&str>>> {
    let items =
        document.starts_with('[').then(|| parse_as::<Vec<&RawValue>>(document)).transpose()?;
    Ok(items.map(|items| items.into_iter().map(RawValue::get).collect()))
}

fn elements<'a>(call: &'a Call) -> Result<Vec<&'a str>> {
    items(whole(call)?)?.ok_or_else(|| wrong_kind("an array"))
}

/// An array's element, counted from 0, or from the end if the index is negative.
fn element(document: &str, index: i64) -> Result<Option<&str>> {
    let items = items(document)?.unwrap_or_default();
    let index = usize::try_from(if index < 0 { index + items.len() as i64 } else { index });
    Ok(index.ok().and_then(|index| items.get(index).copied()))
}

fn step_into<'a>(call: &'a Call) -> Result<Option<&'a str>> {
    let document = whole(call)?;
    match &call[1] {
        // `jsonb` holds a lone scalar as an array of one.
        Datum::Int(0 | -1) if call.types[0] == Jsonb && !document.starts_with(['[', '{']) => {
            Ok(Some(document))
        }
        Datum::Int(index) => element(document, *index),
        Datum::Array(path) => follow(document, &path.iter().collect::<Vec<_>>()),
        _ if document.starts_with('[') => Ok(None),
        key => follow(document, &[key]),
    }
}

fn follow_arguments<'a>(call: &'a Call) -> Result<Option<&'a str>> {
    follow(whole(call)?, &call.values[1..])
}

/// The part at a path. Of the members that share a key, the last that has the rest of the path counts.
fn follow<'a>(document: &'a str, path: &[&Datum]) -> Result<Option<&'a str>> {
    let (step, rest) = match path {
        [] => return Ok(Some(document)),
        [Datum::Text(step), rest @ ..] if rest.len() < MAX_DEPTH => (step, rest),
        [Datum::Text(_), ..] => return Err(error!(LimitExceeded, "the path is too long")),
        _ => return Ok(None),
    };
    if let Some(JsonMembers(members)) = members(document)? {
        let named = members.iter().rev().filter(|(key, _)| key == step);
        return named
            .map(|&(_, part)| follow(part.get(), rest))
            .find_map(Result::transpose)
            .transpose();
    }
    let Ok(index) = step.trim_ascii_start().parse() else { return Ok(None) };
    element(document, index)?.map_or(Ok(None), |part| follow(part, rest))
}

/// A part as text: a string without its quotes, and JSON's null as NULL.
fn unwrapped(part: Option<&str>) -> Result<Datum> {
    match part {
        Some(string) if string.starts_with('"') => unquote(string).map(Into::into),
        other => Ok(other.filter(|text| *text != "null").into()),
    }
}

fn type_name(call: &Call) -> Result<Datum> {
    Ok(Datum::from(match whole(call)?.as_bytes().first() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }))
}

fn argument_json(call: &Call, position: usize) -> String {
    to_json(&call[position], &call.types[position], call.zone)
}

fn to_json(value: &Datum, ty: &Type, zone: Zone) -> String {
    let printed = || text::print(value, ty, zone);
    match (value, ty) {
        (Datum::Null, _) => "null".into(),
        (Datum::Bool(flag), _) => flag.to_string(),
        (Datum::Float(number), _) if !number.is_finite() => quote(&printed()),
        (Datum::Array(items), _) => array_json(items, ty, ",", zone),
        (_, Type::Json | Jsonb) => printed(),
        (_, Type::Timestamp | Type::Timestamptz) => {
            let iso = printed().replacen(' ', "T", 1);
            let (stamp, era) = iso.split_at(iso.find(' ').unwrap_or(iso.len()));
            let lacks_minutes =
                *ty == Type::Timestamptz && stamp[stamp.len() - 3..].starts_with(['+', '-']);
            quote(&[stamp, if lacks_minutes { ":00" } else { "" }, era].concat())
        }
        _ if ty.is_number() => printed(),
        _ => quote(&printed()),
    }
}

fn array_json(items: &[Datum], ty: &Type, separator: &str, zone: Zone) -> String {
    let element = ty.element().unwrap_or(ty);
    let items: Vec<_> = items.iter().map(|item| to_json(item, element, zone)).collect();
    format!("[{}]", items.join(separator))
}

fn build_array(call: &Call) -> Result<String> {
    let items: Vec<_> =
        (0..call.values.len()).map(|position| argument_json(call, position)).collect();
    Ok(format!("[{}]", items.join(", ")))
}

fn build_object(call: &Call) -> Result<String> {
    if call.values.len() % 2 == 1 {
        return Err(error!(InvalidArgument, "argument list must have even number of elements"));
    }
    let mut members = Vec::new();
    for position in (0..call.values.len()).step_by(2) {
        if call[position].is_null()
            || matches!(call.types[position], Type::Json | Jsonb | Type::Array(_))
        {
            return Err(error!(InvalidArgument, "a key must not be NULL, JSON or an array"));
        }
        let key = argument_json(call, position);
        let key = if key.starts_with('"') { key } else { quote(&key) };
        members.push(format!("{key} : {}", argument_json(call, position + 1)));
    }
    Ok(format!("{{{}}}", members.join(", ")))
}
