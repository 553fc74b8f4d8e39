//! Points: read as text, JSON or well-known binary, and spelled as PostgreSQL does.

use std::fmt;

use serde_json::value::RawValue;

use crate::{JsonMembers, number};

/// Two coordinates, and the id of their spatial reference system, or 0.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Point {
    pub srid: u32,
    coordinates: [f64; 2],
}

const WKB_POINT: u32 = 1;
/// PostGIS sets this bit of the geometry's type when an SRID follows it.
const HAS_SRID: u32 = 0x2000_0000;

impl Point {
    /// Reads `(x,y)`, `POINT(x y)`, `[x, y]`, `{"x": x, "y": y}`, or its bytes in hexadecimal.
    pub fn parse(text: &str) -> Option<Self> {
        // DuckDB and Python put the keys in single quotes.
        let text = text.trim().to_ascii_lowercase().replace('\'', "\"");
        if let Ok(bytes) = hex::decode(text.trim_start_matches("\\x").trim_start_matches("0x")) {
            return Self::from_bytes(&bytes);
        }
        let (srid, text) = match text.strip_prefix("srid=") {
            Some(rest) => rest.split_once(';')?,
            None => ("0", text.as_str()),
        };
        let (x, y) = match text.strip_prefix("point") {
            Some(rest) => between(rest.trim_start(), '(', ')')?.trim().split_once(' ')?,
            None if text.starts_with('{') => json_coordinates(text)?,
            None => between(text, '(', ')').or(between(text, '[', ']'))?.split_once(',')?,
        };
        let float = |text: &str| number::to_float(&number::parse(text.trim())?, false);
        Some(Self { srid: srid.parse().ok()?, coordinates: [float(x)?, float(y)?] })
    }

    /// Reads well-known binary, with its SRID before it as MySQL has it, or inside as PostGIS does.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let as_in_mysql = || {
            let (srid, rest) = bytes.split_first_chunk()?;
            let point = Self::from_well_known(rest).filter(|_| rest.len() == 21)?;
            Some(Self { srid: u32::from_le_bytes(*srid), ..point })
        };
        Self::from_well_known(bytes).or_else(as_in_mysql)
    }

    fn from_well_known(bytes: &[u8]) -> Option<Self> {
        let (order @ (0 | 1), rest) = bytes.split_first()? else { return None };
        let word = |bytes| if *order == 1 { u32::from_le_bytes } else { u32::from_be_bytes }(bytes);
        let float =
            |bytes| if *order == 1 { f64::from_le_bytes } else { f64::from_be_bytes }(bytes);
        let (geometry, rest) = rest.split_first_chunk()?;
        let (srid, rest) = match word(*geometry) {
            WKB_POINT => (0, rest),
            other if other == WKB_POINT | HAS_SRID => {
                rest.split_first_chunk().map(|(srid, rest)| (word(*srid), rest))?
            }
            _ => return None,
        };
        let ([x, y], []) = rest.as_chunks() else { return None };
        Some(Self { srid, coordinates: [float(*x), float(*y)] })
    }

    /// The bytes that MySQL stores.
    pub fn to_bytes(self) -> Vec<u8> {
        let [x, y] = self.coordinates.map(f64::to_le_bytes);
        [&self.srid.to_le_bytes()[..], &[1], &WKB_POINT.to_le_bytes(), &x, &y].concat()
    }
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

fn json_coordinates(text: &str) -> Option<(&str, &str)> {
    let JsonMembers(members) = serde_json::from_str(text).ok()?;
    let named = |wanted: &str| members.iter().find(|(name, _)| name == wanted).map(|found| found.1);
    let (x, y): (&RawValue, &RawValue) = named("x").zip(named("y"))?;
    (members.len() == 2).then(|| (x.get(), y.get()))
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.srid != 0 {
            write!(f, "SRID={};", self.srid)?;
        }
        let [x, y] = self.coordinates.map(|value| number::with_exponent(value, false));
        write!(f, "({x},{y})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_point_is_read() {
        let xy = "000000000000f83f0000000000000040";
        for (text, canonical) in [
            ("(1.50, 2)", "(1.5,2)"),
            ("POINT (1e15 -0.00001)", "(1e+15,-1e-05)"),
            (r#"{"y": 2, "x": 1.5}"#, "(1.5,2)"),
            (&format!("0101000000{xy}"), "(1.5,2)"),
            (&format!("0x000000000101000000{xy}"), "(1.5,2)"),
            (&format!("\\xe61000000101000000{xy}"), "SRID=4326;(1.5,2)"),
            (&format!("0101000020E6100000{xy}"), "SRID=4326;(1.5,2)"),
        ] {
            assert_eq!(Point::parse(text).unwrap().to_string(), canonical);
            assert_eq!(Point::parse(canonical).unwrap().to_string(), canonical);
        }
        for text in ["", "(1,2,3)", "POINT(1 2 3)", r#"{"x": 1, "y": 2, "z": 3}"#, "0101000000"] {
            assert!(Point::parse(text).is_none(), "{text}");
        }
    }
}
