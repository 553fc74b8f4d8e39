//! Rows of values as byte strings that sort by key and then by the rest, and the pairing of two
//! sorted sides.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use concord_canon::{Pairing, PerSide, Reading, Role, Value};
use concord_connectors::MAX_BATCH_BYTES;
use concord_error::{Result, error};
use concord_memory::{MemoryBudget, Portion, Reservation};

use super::value_file::ValueFile;
use super::{Sorted, Sorter, spill_failure};

/// One row's bytes. In order: what it sorts by (the group, the key, the other fields, and what
/// keeps uncertain pairings apart), what it holds (the bucket, the key's id, the
/// values), where the key and all
/// that it sorts by end, and a byte of flags.
#[derive(Debug, Clone, Copy)]
struct Record<'a>(&'a [u8]);

const TRAILER: usize = 9;
const OTHER_SIDE_HAS_KEY: u8 = 1;
const KEY_REPEATS: u8 = 2;
/// In place of its values, the record has their place in a [`ValueFile`].
const VALUES_ARE_IN_FILE: u8 = 4;

/// A longer value sorts by this much of it, and then by its digest.
const MAX_SORTED_BYTES: usize = 2 << 10;
/// The values of a longer row wait in a file while it is sorted.
const MAX_INLINE_BYTES: usize = 16 << 10;
/// To compare a row and to explain how it differs takes this many copies of it.
const COPIES_TO_COMPARE: usize = 4;

/// Takes the records of one side in any order.
pub struct RowSorter {
    records: Sorter,
    values: ValueFile,
    memory: MemoryBudget,
}

/// The records of one side in order.
pub struct SortedRows {
    records: Sorted,
    values: Values,
}

/// What it takes to turn the records of one side back into rows.
struct Values {
    file: ValueFile,
    /// For the rows that have been taken out and are still held, wherever that is.
    reservation: Arc<Reservation>,
}

/// Makes the record of a row. `order` lists the positions in `values` to sort by, of which the first
/// `key_length` are the key. `pairing` is [`concord_canon::Rule::pairing`] for a position.
pub fn encode(
    group: u32,
    bucket: i32,
    key_id: i128,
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
                write_sort_key(reading, value.clone(), &mut uncertain);
            }
            let value = pairing.map_or_else(|| value.clone(), |pairing| pairing.instant);
            write_sort_key(reading, value, &mut out);
        }
        out.len() as u32
    });
    out.extend((uncertain.len() as u32).to_be_bytes());
    out.append(&mut uncertain);
    let ends = [end_of_key, out.len() as u32];
    out.extend(bucket.to_le_bytes());
    out.extend(key_id.to_le_bytes());
    values.iter().for_each(|(_, value)| write_value(value, &mut out));
    out.extend(ends.into_iter().flat_map(u32::to_le_bytes));
    out.push(0);
    out
}

/// As [`write_ordered`], but in a bounded length. Long values that start alike are in no order.
fn write_sort_key(reading: &Reading, value: Value<'_>, out: &mut Vec<u8>) {
    let start = out.len();
    write_ordered(reading, value, out);
    if out.len() - start > MAX_SORTED_BYTES {
        let whole = digest(&SHA256, &out[start..]);
        out.truncate(start + MAX_SORTED_BYTES);
        out.extend_from_slice(whole.as_ref());
    }
}

/// Bytes that are equal just when the canonical texts are, and that sort as the values do.
pub fn write_ordered(reading: &Reading, value: Value<'_>, out: &mut Vec<u8>) {
    let terminated = |tag: u8, bytes: &[u8], out: &mut Vec<u8>| {
        out.push(tag);
        out.reserve(bytes.len() + 2);
        if bytes.contains(&0) {
            for part in bytes.split_inclusive(|byte| *byte == 0) {
                out.extend_from_slice(part);
                out.extend(part.ends_with(&[0]).then_some(1));
            }
        } else {
            out.extend_from_slice(bytes);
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
    out.reserve(bytes.len() + TRAILER);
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
    pub key_id: i128,
    pub values: Vec<Value<'static>>,
    pub other_side_has_key: bool,
    /// Its own side has more rows with this key.
    pub key_repeats: bool,
    memory: Arc<Portion>,
}

impl ValueRow {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.memory.bytes()
    }

    /// The values of these fields, as far as they are short. The others are `None`.
    pub fn short_values(&self, fields: &[usize]) -> Vec<Option<Value<'static>>> {
        let is_short =
            |value: &Value<'_>| value.text().is_none_or(|text| text.len() <= MAX_SORTED_BYTES);
        let kept = |(at, value): (usize, &Value<'static>)| {
            (fields.contains(&at) && is_short(value)).then(|| value.clone())
        };
        self.values.iter().enumerate().map(kept).collect()
    }
}

impl RowSorter {
    pub fn new(memory: &MemoryBudget) -> Self {
        Self { records: Sorter::new(memory), values: ValueFile::default(), memory: memory.clone() }
    }

    /// Takes what [`encode`] has made.
    pub fn push(&mut self, record: Vec<u8>) -> Result<()> {
        let span = Record(&record).values_span();
        if span.len() <= MAX_INLINE_BYTES {
            return self.records.push(record);
        }
        let place = self.values.add(&record[span.clone()]).map_err(spill_failure)?;
        let mut short = [&record[..span.start], &place, &record[span.end..]].concat();
        set_flags(&mut short, VALUES_ARE_IN_FILE);
        self.records.push(short)
    }

    /// Takes all the records that are left of another sort, with their flags.
    pub async fn take_all(&mut self, mut rows: SortedRows) -> Result<()> {
        while let Some(mut record) = rows.records.pop()? {
            tokio::task::consume_budget().await;
            let span = Record(&record).values_span();
            if let Some(flags) = record.last_mut().filter(|flags| **flags & VALUES_ARE_IN_FILE != 0)
            {
                *flags &= !VALUES_ARE_IN_FILE;
                let place = record[span.clone()].first_chunk().copied();
                let place = place.ok_or_else(|| error!(Internal, "a spilled row is damaged"))?;
                record.splice(span, rows.values.file.read(place).map_err(spill_failure)?);
            }
            self.push(record)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<SortedRows> {
        let reservation = Arc::new(self.memory.reserve("the rows that differ"));
        if self.values.longest_bytes > MAX_BATCH_BYTES {
            reservation.grow(COPIES_TO_COMPARE * self.values.longest_bytes)?;
        }
        let values = Values { file: self.values, reservation };
        Ok(SortedRows { records: self.records.finish()?, values })
    }
}

impl SortedRows {
    /// Other records of the same side, in place of these.
    fn replaced_by(self, records: Sorter) -> Result<Self> {
        drop(self.records);
        Ok(Self { records: records.finish()?, values: self.values })
    }
}

fn set_flags(record: &mut [u8], flags: u8) {
    if let Some(last) = record.last_mut() {
        *last |= flags;
    }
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

    /// Where its values are, after the bucket and the key's id.
    fn values_span(self) -> std::ops::Range<usize> {
        self.canonical().len() + size_of::<i32>() + size_of::<i128>()..self.0.len() - TRAILER
    }

    fn decode(self, from: &mut Values) -> Result<ValueRow> {
        let damaged = || error!(Internal, "a spilled row is damaged");
        let flags = *self.0.last().ok_or_else(damaged)?;
        let mut written = Cow::Borrowed(&self.0[self.values_span()]);
        if flags & VALUES_ARE_IN_FILE != 0 {
            let place = *written.first_chunk().ok_or_else(damaged)?;
            written = from.file.read(place).map_err(spill_failure)?.into();
        }
        let mut input = &*written;
        let mut values = Vec::new();
        while !input.is_empty() {
            values.push(read_value(&mut input).ok_or_else(damaged)?);
        }
        let bytes = size_of::<ValueRow>() + size_of_val(&values[..]) + written.len();
        let (bucket, rest) =
            self.0[self.canonical().len()..].split_first_chunk().ok_or_else(damaged)?;
        Ok(ValueRow {
            group: u32::from_be_bytes(*self.0.first_chunk().ok_or_else(damaged)?),
            bucket: i32::from_le_bytes(*bucket),
            key_id: i128::from_le_bytes(*rest.first_chunk().ok_or_else(damaged)?),
            values,
            other_side_has_key: flags & OTHER_SIDE_HAS_KEY != 0,
            key_repeats: flags & KEY_REPEATS != 0,
            memory: Arc::new(from.reservation.portion(bytes)?),
        })
    }
}

/// Which sides' next records come first by `part`: both, when they are equal in it.
fn leaders(sides: &PerSide<SortedRows>, part: impl Fn(Record<'_>) -> &[u8]) -> PerSide<bool> {
    match sides.each_ref().map(|side| side.records.peek().map(|record| part(Record(record)))) {
        [Some(source), Some(target)] => {
            let order = source.cmp(target);
            [order != Ordering::Greater, order != Ordering::Less]
        }
        heads => heads.map(|head| head.is_some()),
    }
}

/// Drops the rows that have an equal one on the other side, and flags the rest.
pub async fn drop_equal_rows(
    mut sides: PerSide<SortedRows>,
    memory: &MemoryBudget,
) -> Result<PerSide<SortedRows>> {
    let mut left = [Sorter::new(memory), Sorter::new(memory)];
    let mut key = Vec::new();
    let mut has_key = [false; 2];
    let mut seen = [0; 2];
    loop {
        tokio::task::consume_budget().await;
        let leading = leaders(&sides, |record| record.canonical());
        let Some(first) = Role::BOTH
            .into_iter()
            .find(|side| leading[*side])
            .and_then(|side| sides[side].records.peek())
        else {
            break;
        };
        if Record(first).key() != key {
            key = Record(first).key().to_vec();
            (has_key, seen) = (leaders(&sides, |record| record.key()), [0; 2]);
        }
        for side in Role::BOTH.into_iter().filter(|side| leading[*side]) {
            let Some(mut record) = sides[side].records.pop()? else { continue };
            seen[side] += 1;
            if !leading[side.other()] {
                let repeats = seen[side] > 1
                    || sides[side].records.peek().is_some_and(|next| Record(next).key() == key);
                set_flags(
                    &mut record,
                    (u8::from(has_key[side.other()]) * OTHER_SIDE_HAS_KEY)
                        | (u8::from(repeats) * KEY_REPEATS),
                );
                left[side].push(record)?;
            }
        }
    }
    replace_records(sides, left)
}

/// Keeps the records of the keys that `wanted` has.
pub async fn keep_keys(
    mut sides: PerSide<SortedRows>,
    mut wanted: PerSide<SortedRows>,
    memory: &MemoryBudget,
) -> Result<PerSide<SortedRows>> {
    let mut kept = [Sorter::new(memory), Sorter::new(memory)];
    loop {
        tokio::task::consume_budget().await;
        let leading = leaders(&sides, |record| record.key());
        let Some(side) = Role::BOTH.into_iter().find(|side| leading[*side]) else { break };
        let Some(record) = sides[side].records.pop()? else { break };
        let key = Record(&record).key();
        for SortedRows { records: list, .. } in &mut wanted {
            while list.peek().is_some_and(|next| Record(next).key() < key) {
                list.pop()?;
            }
        }
        if wanted
            .iter()
            .filter_map(|list| list.records.peek())
            .any(|next| Record(next).key() == key)
        {
            kept[side].push(record)?;
        }
    }
    replace_records(sides, kept)
}

fn replace_records(
    [source, target]: PerSide<SortedRows>,
    [of_source, of_target]: PerSide<Sorter>,
) -> Result<PerSide<SortedRows>> {
    Ok([source.replaced_by(of_source)?, target.replaced_by(of_target)?])
}

/// The next rows of one key: one of each side while both have any, and then the surplus.
pub async fn next_pair(
    sides: &mut PerSide<SortedRows>,
) -> Result<Option<PerSide<Option<ValueRow>>>> {
    tokio::task::consume_budget().await;
    let leading = leaders(sides, |record| record.key());
    let mut pair = [None, None];
    for side in Role::BOTH.into_iter().filter(|side| leading[*side]) {
        let SortedRows { records, values } = &mut sides[side];
        pair[side] = records.pop()?.map(|record| Record(&record).decode(values)).transpose()?;
    }
    Ok(leading.contains(&true).then_some(pair))
}
