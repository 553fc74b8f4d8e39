//! Joins the canonical texts of a row, and digests the result.
//!
//! Each field is followed by `|`, so a row's text is never empty. Where an engine limits the
//! length of a text, long fields and groups of fields stand in the row as their MD5.

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use crate::{Form, Kind, Reading, Value};

/// Both sides of a check must hash with the same layout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout(pub Vec<Node>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Node {
    /// The canonical text of the field with this index.
    Field(usize),
    /// The hexadecimal MD5 of a text or JSON value itself, unquoted, or of a binary value's bytes.
    /// NULL is empty.
    Long(usize),
    /// The hexadecimal MD5 of the joined nodes.
    Group(Vec<Node>),
}

const DIGEST_WIDTH: usize = 32;

/// The first 60 bits of an MD5: positive in any engine's 64-bit integer.
pub fn digest(text: &str) -> u64 {
    (md5_bits(text) >> 68) as u64
}

pub fn md5_bits(text: &str) -> u128 {
    u128::from_be_bytes(Md5::digest(text).into())
}

pub fn md5_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Md5::digest(bytes))
}

impl Layout {
    pub fn flat(fields: usize) -> Self {
        Self((0..fields).map(Node::Field).collect())
    }

    /// A layout in which no text passes `max_bytes`. Each item holds the readings of one field on
    /// all the sides.
    pub fn within(fields: &[Vec<&Reading>], max_bytes: Option<usize>) -> Self {
        let Some(max_bytes) = max_bytes else { return Self::flat(fields.len()) };
        let sized = fields.iter().enumerate().map(|(index, readings)| {
            let width = readings.iter().map(|reading| max_width(reading)).max().unwrap_or(0);
            let may_be_long = |r: &&Reading| r.form.is_quoted() || r.form == Form::Binary;
            if width >= max_bytes / 2 && readings.iter().all(may_be_long) {
                (Node::Long(index), DIGEST_WIDTH)
            } else {
                (Node::Field(index), width.min(max_bytes / 2))
            }
        });
        let mut nodes: Vec<_> = sized.collect();
        while nodes.iter().map(|(_, width)| width + 1).sum::<usize>() > max_bytes {
            let mut groups: Vec<Vec<Node>> = Vec::new();
            let mut used = max_bytes;
            for (node, width) in nodes {
                used += width + 1;
                match groups.last_mut() {
                    Some(group) if used <= max_bytes => group.push(node),
                    _ => {
                        groups.push(vec![node]);
                        used = width + 1;
                    }
                }
            }
            nodes = groups.into_iter().map(|group| (Node::Group(group), DIGEST_WIDTH)).collect();
        }
        Self(nodes.into_iter().map(|(node, _)| node).collect())
    }

    /// Appends a row's text. `field` gives the reading and the value of the field with an index.
    pub fn write<'r, 'v>(
        &self,
        field: &impl Fn(usize) -> (&'r Reading, Value<'v>),
        out: &mut String,
    ) {
        write_nodes(&self.0, field, out);
    }
}

fn write_nodes<'r, 'v>(
    nodes: &[Node],
    field: &impl Fn(usize) -> (&'r Reading, Value<'v>),
    out: &mut String,
) {
    for node in nodes {
        match node {
            Node::Field(index) => {
                let (reading, value) = field(*index);
                reading.write(value, out);
            }
            Node::Long(index) => {
                let (reading, value) = field(*index);
                match reading.read(value) {
                    Value::Null => {}
                    Value::Bytes(bytes) => out.push_str(&md5_hex(bytes)),
                    value => out.push_str(&md5_hex(&*value.text().unwrap_or_default())),
                }
            }
            Node::Group(members) => {
                let start = out.len();
                write_nodes(members, field, out);
                let digest = md5_hex(&out[start..]);
                out.truncate(start);
                out.push_str(&digest);
            }
        }
        out.push('|');
    }
}

/// The most bytes that a field's canonical text can take.
fn max_width(reading: &Reading) -> usize {
    match reading.ty.kind {
        Kind::Text { length: Some(length), .. } => length as usize * 4 + 2,
        Kind::Binary { length: Some(length) } => length as usize * 2 + 2,
        Kind::Text { .. } | Kind::Binary { .. } | Kind::Json | Kind::Other => usize::MAX,
        Kind::Decimal { precision: Some(precision), scale } => {
            precision.max(scale.unwrap_or(0)) as usize + 3
        }
        Kind::Decimal { .. } => 180,
        Kind::Float { .. } if reading.form == Form::Number => 330,
        Kind::Timestamp { .. } | Kind::Date => 72,
        _ => 36,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ColumnType;

    fn text_of(length: Option<u32>) -> Reading {
        Reading::own(ColumnType::new(Kind::Text { length, padded: false }, "text"))
    }

    fn row(layout: &Layout, reading: &Reading, cells: &[Option<&'static str>]) -> String {
        let mut out = String::new();
        let value =
            |index: usize| cells[index].map_or(Value::Null, |text| Value::Text(text.into()));
        layout.write(&|index| (reading, value(index)), &mut out);
        out
    }

    #[test]
    fn digests_match_the_published_md5_vectors() {
        assert_eq!(digest(""), 955_282_973_525_019_424);
        assert_eq!(digest("abc"), 648_541_476_951_500_027);
        assert_eq!(digest("\u{1F600}"), 189_202_501_589_210_791);
    }

    #[test]
    fn different_rows_have_different_texts() {
        let cells = [None, Some(""), Some("|"), Some("\""), Some("\"|\""), Some("a"), Some("a|")];
        let reading = text_of(None);
        for layout in [Layout::flat(2), Layout::within(&[vec![&reading], vec![&reading]], Some(70))]
        {
            let mut seen = std::collections::HashSet::new();
            for a in cells {
                for b in cells {
                    assert!(seen.insert(row(&layout, &reading, &[a, b])), "{a:?} {b:?}");
                }
            }
        }
    }

    #[test]
    fn a_wide_row_stays_within_the_limit() {
        let reading = text_of(Some(400));
        let layout = Layout::within(&vec![vec![&reading]; 900], Some(4000));
        assert!(row(&layout, &reading, &[Some("x"); 900]).len() <= 4000);
        assert!(layout.0.iter().all(|node| matches!(node, Node::Group(_))));
    }
}
