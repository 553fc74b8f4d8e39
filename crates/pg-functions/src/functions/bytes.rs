//! The functions of `bytea`, and those that take text by its bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use concord_error::{Error, Result, error};
use md5::{Digest, Md5};

use super::strings::span;
use crate::datum::Datum;
use crate::overload::{Call, Catalog};
use crate::text::{parse_escaped_bytes, parse_hex};
use crate::types::Type::{Bytea, Int4, Text};

/// How many characters of Base64 stand on a line.
const BASE64_LINE: usize = 76;

pub fn add(catalog: &mut Catalog) {
    for ty in [[Text], [Bytea]] {
        catalog.add("octet_length", &ty, Int4, |call| Ok(call[0].payload_bytes().into()));
        catalog.add("bit_length", &ty, Int4, |call| Ok((8 * call[0].payload_bytes()).into()));
        catalog.add("md5", &ty, Text, |call| {
            let bytes = call[0].text().map(str::as_bytes).or_else(|_| call[0].bytes())?;
            Ok(hex::encode(Md5::digest(bytes)).into())
        });
    }
    catalog.add("length", &[Bytea], Int4, |call| Ok(call[0].payload_bytes().into()));
    catalog.add("||", &[Bytea, Bytea], Bytea, |call| {
        Ok([call[0].bytes()?, call[1].bytes()?].concat().into())
    });
    for name in ["substr", "substring"] {
        catalog.add_optional(name, 2, &[Bytea, Int4, Int4], Bytea, |call| {
            let (skipped, taken) = span(call[1].int()?, call[2].int().ok())?;
            Ok(Datum::Bytes(call[0].bytes()?.iter().skip(skipped).take(taken).copied().collect()))
        });
    }
    catalog.add("encode", &[Bytea, Text], Text, encode);
    catalog.add("decode", &[Text, Text], Bytea, decode);
    catalog.add("convert_to", &[Text, Text], Bytea, |call| {
        check_utf8(call)?;
        Ok(Datum::Bytes(call[0].text()?.into()))
    });
    catalog.add("convert_from", &[Bytea, Text], Text, |call| {
        check_utf8(call)?;
        let text = str::from_utf8(call[0].bytes()?).ok().filter(|text| !text.contains('\0'));
        text.map(Into::into).ok_or_else(|| error!(InvalidData, "invalid byte sequence for UTF8"))
    });
}

fn check_utf8(call: &Call) -> Result<()> {
    match call[1].text()?.replace('-', "").eq_ignore_ascii_case("utf8") {
        true => Ok(()),
        false => Err(error!(Unsupported, "only the encoding UTF8 is supported")),
    }
}

fn unknown_encoding(name: &str) -> Error {
    error!(InvalidArgument, "unrecognized encoding: \"{name}\"")
}

fn encode(call: &Call) -> Result<Datum> {
    let bytes = call[0].bytes()?;
    Ok(Datum::Text(match call[1].text()?.to_lowercase().as_str() {
        "hex" => hex::encode(bytes),
        "base64" => {
            let line = |bytes: &[u8]| {
                let is_full = bytes.len() == BASE64_LINE / 4 * 3;
                STANDARD.encode(bytes) + if is_full { "\n" } else { "" }
            };
            bytes.chunks(BASE64_LINE / 4 * 3).map(line).collect()
        }
        // DataFusion's name for Base64 on one line.
        "base64pad" => STANDARD.encode(bytes),
        "escape" => {
            let escaped = |byte: &u8| match byte {
                b'\\' => "\\\\".into(),
                0 | 0x80.. => format!("\\{byte:03o}"),
                _ => char::from(*byte).to_string(),
            };
            bytes.iter().map(escaped).collect()
        }
        other => return Err(unknown_encoding(other)),
    }))
}

fn decode(call: &Call) -> Result<Datum> {
    let (text, encoding) = (call[0].text()?, call[1].text()?.to_lowercase());
    let bytes = match encoding.as_str() {
        "hex" => parse_hex(text),
        "base64" | "base64pad" => {
            STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).ok()
        }
        "escape" => parse_escaped_bytes(text),
        other => return Err(unknown_encoding(other)),
    };
    bytes
        .map(Into::into)
        .ok_or_else(|| error!(InvalidData, "the text is not in the encoding {encoding}"))
}
