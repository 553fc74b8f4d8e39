//! Bytes as text files hold them.

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::{Deserialize, Serialize};

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
static BASE64: [GeneralPurpose; 2] =
    [GeneralPurpose::new(&STANDARD, ANY_PADDING), GeneralPurpose::new(&URL_SAFE, ANY_PADDING)];

/// What `binary_format` says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum BinaryFormat {
    Hex,
    Base64,
}

impl BinaryFormat {
    pub const ALL: [Self; 2] = [Self::Hex, Self::Base64];

    /// Its name in the option `binary_format`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Hex => "hex",
            Self::Base64 => "base64",
        }
    }

    /// The standard spelling of a cell, if it is in this format.
    pub fn read(self, text: &str) -> Option<String> {
        let bytes = match self {
            Self::Hex => hex::decode(text).ok()?,
            // PostgreSQL and MySQL break it into lines.
            Self::Base64 => {
                let joined = text.replace(['\r', '\n'], "");
                BASE64.iter().find_map(|alphabet| alphabet.decode(&joined).ok())?
            }
        };
        Some(standard(&bytes))
    }
}

fn standard(bytes: &[u8]) -> String {
    format!("\\x{}", hex::encode(bytes))
}

/// Whether it is `\x0a1b` or `0x0A1B`, which need no option.
pub fn is_prefixed_hex(text: &str) -> bool {
    let digits = text.strip_prefix("\\x").or_else(|| text.strip_prefix("0x"));
    digits.is_some_and(|digits| {
        digits.len().is_multiple_of(2) && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// The standard spelling of DuckDB's `a\x00b`, which escapes each byte that is not printable.
pub fn read_escaped(text: &str) -> Option<String> {
    let mut pieces = Some(text).filter(|text| text.is_ascii())?.split('\\');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.strip_prefix('x')?.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(standard(&bytes))
}

/// The standard spelling of Python's `b'a\x00\n'`, which pandas writes.
pub fn read_python(text: &str) -> Option<String> {
    let quoted = text.strip_prefix('b').filter(|quoted| quoted.is_ascii())?;
    let within = |quote| quoted.strip_prefix(quote)?.strip_suffix(quote);
    let mut rest = within('\'').or_else(|| within('"'))?.bytes();
    let mut bytes = Vec::new();
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        match rest.next()? {
            b'n' => bytes.push(b'\n'),
            b'r' => bytes.push(b'\r'),
            b't' => bytes.push(b'\t'),
            b'x' => bytes.extend(hex::decode([rest.next()?, rest.next()?]).ok()?),
            mark @ (b'\\' | b'\'') => bytes.push(mark),
            _ => return None,
        }
    }
    Some(standard(&bytes))
}
