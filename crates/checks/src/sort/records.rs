//! Rows of values as byte strings that sort by key and then by the rest, and the pairing of two
//! sorted sides.

use std::borrow::Cow;
use std::cmp::Ordering;

use concord_canon::{Pairing, PerSide, Reading, Role, Value};
use concord_error::{Result, error};

use super::{Sorted, Sorter};

/// One row's bytes. In order: what it sorts by (the group, the key, the other fields, and what
/// keeps uncertain pairings apart), what it holds (the bucket, the values), where the key and all
/// that it sorts by end, and a byte of flags.
#[derive(Debug, Clone, Copy)]
struct Record<'a>(&'a [u8]);

const TRAILER: usize = 9;
const OTHER_SIDE_HAS_KEY: u8 = 1;
const KEY_REPEATS: u8 = 2;

/// Makes the record of a row. `order` lists the positions in `values` to sort by, of which the first
/// `key_length` are the key. `pairing` is [`concord_canon::Rule::pairing`] for a position.
pub fn encode(
    group: u32,
    bucket: i32,
    values: &[(&Reading, Value<'_>)],
    order: &[usize],
    key_length: usize,
    pairing: impl Fn(usize, &Value<'_>) -> Option<Pairing>,
) -> Vec<u8> {
    let mut out = group.to_be_bytes().to_vec();
    let mut uncertain = Vec::new();
    let [end_of_key, _] = [&order[..key_length], &order[key_length..]].map(|positions| {
        for position in positions {
            let (reading, value) = &values[*position];
            let pairing = pairing(*position, value);
            if pairing.as_ref().is_some_and(|pairing| !pairing.is_certain) {
                uncertain.extend((*position as u32).to_be_bytes());
                write_ordered(reading, value.clone(), &mut uncertain);
            }
            let value = pairing.map_or_else(|| value.clone(), |pairing| pairing.instant);
            write_ordered(reading, value, &mut out);
        }
        out.len() as u32
    });
    out.extend((uncertain.len() as u32).to_be_bytes());
    out.append(&mut uncertain);
    let ends = [end_of_key, out.len() as u32];
    out.extend(bucket.to_le_bytes());
    values.iter().for_each(|(_, value)| write_value(value, &mut out));
    out.extend(ends.into_iter().flat_map(u32::to_le_bytes));
    out.push(0);
    out
}

/// Bytes that are equal just when the canonical texts are, and that sort as the values do.
pub fn write_ordered(reading: &Reading, value: Value<'_>, out: &mut Vec<u8>) {
    let terminated = |tag: u8, bytes: &[u8], out: &mut Vec<u8>| {
        out.push(tag);
        for part in bytes.split_inclusive(|byte| *byte == 0) {
            out.extend_from_slice(part);
            out.extend(part.ends_with(&[0]).then_some(1));
        }
        out.extend([0, 0]);
    };
    let value = reading.reduce(reading.read(value));
    match &value {
        Value::Null => out.push(0),
        Value::Boolean(_) | Value::Number(_) => {
            let number = value.as_number().unwrap_or_default();
            let digits = number.trim_start_matches('-');
            let whole = if digits.starts_with(['I', 'N']) {
                u32::MAX
            } else {
                digits.find('.').unwrap_or(digits.len()) as u32
            };
            let flip = if number.starts_with('-') { 0xff } else { 0 };
            out.push(if flip == 0 { 2 } else { 1 });
            out.extend(
                whole
                    .to_be_bytes()
                    .into_iter()
                    .chain(digits.bytes())
                    .chain([0])
                    .map(|byte| byte ^ flip),
            );
        }
        Value::Float { value, .. } => {
            let bits = if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }.to_bits();
            out.push(3);
            out.extend((if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes());
        }
        Value::Date(_) | Value::Time(_) | Value::Timestamp { .. } => {
            out.push(4);
            out.extend((value.as_nanos().unwrap_or(0) ^ i128::MIN).to_be_bytes());
        }
        Value::Interval(interval) => {
            out.push(10);
            out.extend((interval.length_nanos() ^ i128::MIN).to_be_bytes());
            out.extend([interval.months, interval.days].map(i64::to_be_bytes).as_flattened());
        }
        Value::Uuid(bits) => terminated(5, &bits.to_be_bytes(), out),
        Value::Text(text) => terminated(6, text.as_bytes(), out),
        Value::Json(text) => terminated(7, text.as_bytes(), out),
        Value::Bytes(bytes) => terminated(8, bytes, out),
        Value::Unparsed(text) => terminated(9, text.as_bytes(), out),
    }
}

fn write_value(value: &Value<'_>, out: &mut Vec<u8>) {
    let wide = |number: i128| Cow::Owned(number.to_le_bytes().to_vec());
    let (tag, bytes): (u8, Cow<'_, [u8]>) = match value {
        Value::Null => (0, Cow::default()),
        Value::Boolean(flag) => (1, wide((*flag).into())),
        Value::Number(text) => (2, text.as_bytes().into()),
        Value::Float { value, single } => (3 + u8::from(*single), wide(value.to_bits().into())),
        Value::Text(text) => (5, text.as_bytes().into()),
        Value::Bytes(bytes) => (6, Cow::Borrowed(bytes)),
        Value::Date(days) => (7, wide((*days).into())),
        Value::Time(nanos) => (8, wide((*nanos).into())),
        Value::Timestamp { nanos, zoned } => (9 + u8::from(*zoned), wide(*nanos)),
        Value::Uuid(bits) => (11, wide(*bits as i128)),
        Value::Json(text) => (12, text.as_bytes().into()),
        Value::Unparsed(text) => (13, text.as_bytes().into()),
        Value::Interval(interval) => (14, interval.to_string().into_bytes().into()),
    };
    out.push(tag);
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(&bytes);
}

fn read_value(input: &mut &[u8]) -> Option<Value<'static>> {
    let (tag, rest) = input.split_first()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (bytes, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *input = rest;
    let wide = || Some(i128::from_le_bytes(bytes.try_into().ok()?));
    let text = || String::from_utf8(bytes.to_vec()).ok();
    Some(match tag {
        0 => Value::Null,
        1 => Value::Boolean(wide()? == 1),
        2 => Value::Number(text()?.into()),
        3 | 4 => Value::Float { value: f64::from_bits(wide()? as u64), single: *tag == 4 },
        5 => Value::Text(text()?.into()),
        6 => Value::Bytes(bytes.to_vec().into()),
        7 => Value::Date(wide()? as i64),
        8 => Value::Time(wide()? as i64),
        9 | 10 => Value::Timestamp { nanos: wide()?, zoned: *tag == 10 },
        11 => Value::Uuid(wide()? as u128),
        12 => Value::Json(text()?),
        14 => Value::Interval(concord_canon::Interval::parse(&text()?)?),
        _ => Value::Unparsed(text()?.into()),
    })
}

/// A row with a value for each field.
#[derive(Debug, Clone)]
pub struct ValueRow {
    pub group: u32,
    pub bucket: i32,
    pub values: Vec<Value<'static>>,
    pub other_side_has_key: bool,
    /// Its own side has more rows with this key.
    pub key_repeats: bool,
}

impl<'a> Record<'a> {
    fn up_to(self, which: usize) -> &'a [u8] {
        let at = self.0.len() - TRAILER + 4 * which;
        let end = self.0[at..].first_chunk().map_or(0, |end| u32::from_le_bytes(*end));
        &self.0[..end as usize]
    }

    fn key(self) -> &'a [u8] {
        self.up_to(0)
    }

    fn canonical(self) -> &'a [u8] {
        self.up_to(1)
    }

    fn decode(self) -> Result<ValueRow> {
        let decoded = || {
            let (bucket, mut input) =
                self.0[self.canonical().len()..self.0.len() - TRAILER].split_first_chunk()?;
            let mut values = Vec::new();
            while !input.is_empty() {
                values.push(read_value(&mut input)?);
            }
            let flags = *self.0.last()?;
            Some(ValueRow {
                group: u32::from_be_bytes(*self.0.first_chunk()?),
                bucket: i32::from_le_bytes(*bucket),
                values,
                other_side_has_key: flags & OTHER_SIDE_HAS_KEY != 0,
                key_repeats: flags & KEY_REPEATS != 0,
            })
        };
        decoded().ok_or_else(|| error!(Internal, "a spilled row is damaged"))
    }
}

/// Which sides' next records come first by `part`: both, when they are equal in it.
fn leaders(sides: &PerSide<Sorted>, part: impl Fn(Record<'_>) -> &[u8]) -> PerSide<bool> {
    match sides.each_ref().map(|side| side.peek().map(|record| part(Record(record)))) {
        [Some(source), Some(target)] => {
            let order = source.cmp(target);
            [order != Ordering::Greater, order != Ordering::Less]
        }
        heads => heads.map(|head| head.is_some()),
    }
}

/// Drops the rows that have an equal one on the other side, and flags the rest.
pub async fn drop_equal_rows(
    mut sides: PerSide<Sorted>,
    memory_bytes: usize,
) -> Result<PerSide<Sorted>> {
    let mut left = [Sorter::new(memory_bytes), Sorter::new(memory_bytes)];
    let mut key = Vec::new();
    let mut has_key = [false; 2];
    let mut seen = [0; 2];
    loop {
        tokio::task::consume_budget().await;
        let leading = leaders(&sides, |record| record.canonical());
        let Some(first) =
            Role::BOTH.into_iter().find(|side| leading[*side]).and_then(|side| sides[side].peek())
        else {
            break;
        };
        if Record(first).key() != key {
            key = Record(first).key().to_vec();
            (has_key, seen) = (leaders(&sides, |record| record.key()), [0; 2]);
        }
        for side in Role::BOTH.into_iter().filter(|side| leading[*side]) {
            let Some(mut record) = sides[side].pop()? else { continue };
            seen[side] += 1;
            if !leading[side.other()] {
                let repeats = seen[side] > 1
                    || sides[side].peek().is_some_and(|next| Record(next).key() == key);
                record.pop();
                record.push(
                    (u8::from(has_key[side.other()]) * OTHER_SIDE_HAS_KEY)
                        | (u8::from(repeats) * KEY_REPEATS),
                );
                left[side].push(record)?;
            }
        }
    }
    let [source, target] = left;
    Ok([source.finish()?, target.finish()?])
}

/// Keeps the records of the keys that `wanted` has.
pub async fn keep_keys(
    mut sides: PerSide<Sorted>,
    mut wanted: PerSide<Sorted>,
    memory_bytes: usize,
) -> Result<PerSide<Sorted>> {
    let mut kept = [Sorter::new(memory_bytes), Sorter::new(memory_bytes)];
    loop {
        tokio::task::consume_budget().await;
        let leading = leaders(&sides, |record| record.key());
        let Some(side) = Role::BOTH.into_iter().find(|side| leading[*side]) else { break };
        let Some(record) = sides[side].pop()? else { break };
        let key = Record(&record).key();
        for list in &mut wanted {
            while list.peek().is_some_and(|next| Record(next).key() < key) {
                list.pop()?;
            }
        }
        if wanted.iter().filter_map(Sorted::peek).any(|next| Record(next).key() == key) {
            kept[side].push(record)?;
        }
    }
    let [source, target] = kept;
    Ok([source.finish()?, target.finish()?])
}

/// The next rows of one key: one of each side while both have any, and then the surplus.
pub async fn next_pair(sides: &mut PerSide<Sorted>) -> Result<Option<PerSide<Option<ValueRow>>>> {
    tokio::task::consume_budget().await;
    let leading = leaders(sides, |record| record.key());
    let mut pair = [None, None];
    for side in Role::BOTH.into_iter().filter(|side| leading[*side]) {
        pair[side] = sides[side].pop()?.map(|record| Record(&record).decode()).transpose()?;
    }
    Ok(leading.contains(&true).then_some(pair))
}
