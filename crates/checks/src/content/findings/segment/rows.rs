//! Keeps a random sample of each pattern's rows, with only the values that a segment can name.

use std::collections::BTreeMap;
use std::sync::Arc;

use concord_canon::calendar::DAY;
use concord_canon::{Form, Reading, Role, Value, Zone};
use concord_memory::{MemoryBudget, Portion, Reservation};

use super::term::Term;
use crate::bind::Fields;
use crate::content::probe::hash_all;
use crate::sort::records::ValueRow;

const MAX_ROWS_OF_A_PATTERN: usize = 2000;
/// For all patterns together, or this share of the memory limit.
const MAX_BYTES: usize = 32 << 20;
const SAMPLES_IN_THE_LIMIT: usize = 32;
const MAX_FIELDS: usize = 200;
const MAX_TEXT_BYTES: usize = 80;
/// The days of the years 1 to 9998, which every engine can spell.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_531;

/// A value as far as a segment can name it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Null,
    /// A date, or the day of a timestamp.
    Day(i64),
    /// A number or a boolean, which SQL writes without quotes.
    Bare(Box<str>),
    Text(Box<str>),
    /// Too long, or of another kind.
    Unfit,
}

/// Makes the features of one side's column.
pub struct FeatureReader(Reading);

/// Turns differing rows into those that patterns keep. Patterns share a row that both keep.
pub struct RowKeeper {
    /// For each of [`segment_fields`]: its position, and its reader on each side.
    fields: Vec<(usize, [FeatureReader; 2])>,
    reservation: Arc<Reservation>,
    max_bytes: usize,
    rows_seen: u64,
}

/// A differing row that a pattern may keep.
pub struct Candidate<'a> {
    keeper: &'a RowKeeper,
    role: Role,
    row: &'a ValueRow,
    /// As good as random. A pattern keeps its rows with the lowest.
    lot: u64,
    kept: Option<Arc<KeptRow>>,
}

struct KeptRow {
    /// One for each of [`segment_fields`].
    features: Vec<Feature>,
    _memory: Portion,
}

/// The sample of one pattern.
#[derive(Default)]
pub struct KeptRows {
    by_lot: BTreeMap<u64, Arc<KeptRow>>,
    /// No row is kept whose lot is this or higher. It falls when rows are many or memory is short.
    lot_limit: Option<u64>,
}

/// The fields that a segment may name.
pub fn segment_fields(fields: &Fields) -> Vec<usize> {
    let is_fit = |at: &usize| {
        let is_whole_key = fields.has_key && fields.key == [*at];
        let is_plain = matches!(
            fields[*at].rule.form(),
            Form::Boolean | Form::Number | Form::Text | Form::Uuid | Form::Date | Form::Timestamp
        );
        is_plain && !is_whole_key && !fields[*at].mask.hides()
    };
    (0..fields.len()).filter(is_fit).take(MAX_FIELDS).collect()
}

impl FeatureReader {
    pub fn new(reading: &Reading) -> Self {
        Self(Reading { zone: Zone::UTC, ..reading.without_leniency() })
    }

    /// A value is named as its side holds it, but a text file's as what it is compared as.
    pub fn read(&self, value: Value<'_>) -> Feature {
        let value = if self.0.ty.is_untyped() { self.0.read(value) } else { value };
        let day = |day: i128| i64::try_from(day).ok().filter(|day| DAYS.contains(day));
        let text = || value.text().filter(|text| text.len() <= MAX_TEXT_BYTES).map(Box::from);
        let feature = match &value {
            Value::Null => Some(Feature::Null),
            Value::Date(_) | Value::Timestamp { .. } => {
                value.as_nanos().and_then(|nanos| day(nanos.div_euclid(DAY))).map(Feature::Day)
            }
            Value::Number(number) if !number.ends_with(|last: char| last.is_ascii_digit()) => None,
            Value::Boolean(_) | Value::Number(_) => text().map(Feature::Bare),
            Value::Text(_) | Value::Uuid(_) => text().map(Feature::Text),
            _ => None,
        };
        feature.unwrap_or(Feature::Unfit)
    }
}

impl RowKeeper {
    pub fn new(fields: &Fields, memory: &MemoryBudget) -> Self {
        let readers = |at: usize| (at, fields[at].rule.readings.each_ref().map(FeatureReader::new));
        let share = memory.limit_bytes().map_or(MAX_BYTES, |limit| limit / SAMPLES_IN_THE_LIMIT);
        Self {
            fields: segment_fields(fields).into_iter().map(readers).collect(),
            reservation: Arc::new(memory.reserve("samples of the rows that differ")),
            max_bytes: share.min(MAX_BYTES),
            rows_seen: 0,
        }
    }

    pub fn candidate<'a>(&'a mut self, role: Role, row: &'a ValueRow) -> Candidate<'a> {
        self.rows_seen += 1;
        Candidate { lot: hash_all([self.rows_seen]), keeper: self, role, row, kept: None }
    }
}

impl Candidate<'_> {
    /// `None` when there is no room for it.
    fn keep(&mut self) -> Option<Arc<KeptRow>> {
        if self.kept.is_none() {
            let RowKeeper { fields, reservation, max_bytes, .. } = self.keeper;
            let feature = |(at, readers): &(usize, [FeatureReader; 2])| match &self.row.values[*at]
            {
                Value::Text(text) if text.len() > MAX_TEXT_BYTES => Feature::Unfit,
                value => readers[self.role].read(value.clone()),
            };
            let features: Vec<_> = fields.iter().map(feature).collect();
            let text_bytes = |feature: &Feature| match feature {
                Feature::Bare(text) | Feature::Text(text) => text.len(),
                _ => 0,
            };
            let bytes = size_of_val(&features[..]) + features.iter().map(text_bytes).sum::<usize>();
            if reservation.bytes() + bytes > *max_bytes {
                return None;
            }
            self.kept =
                Some(Arc::new(KeptRow { features, _memory: reservation.portion(bytes).ok()? }));
        }
        self.kept.clone()
    }
}

impl KeptRows {
    pub fn offer(&mut self, candidate: &mut Candidate<'_>) {
        if self.lot_limit.is_some_and(|limit| candidate.lot >= limit) {
            return;
        }
        match candidate.keep() {
            Some(row) => drop(self.by_lot.insert(candidate.lot, row)),
            None => self.lot_limit = Some(candidate.lot),
        }
        self.trim();
    }

    pub fn merge(&mut self, mut other: Self) {
        self.by_lot.append(&mut other.by_lot);
        self.lot_limit = self.lot_limit.into_iter().chain(other.lot_limit).min();
        self.trim();
    }

    /// Leaves just the rows whose lot is under a limit, which keeps the sample fair.
    fn trim(&mut self) {
        while let Some((&highest, _)) = self.by_lot.last_key_value()
            && (self.by_lot.len() > MAX_ROWS_OF_A_PATTERN
                || self.lot_limit.is_some_and(|limit| highest >= limit))
        {
            self.by_lot.pop_last();
            self.lot_limit = Some(self.lot_limit.map_or(highest, |limit| limit.min(highest)));
        }
    }

    pub fn len(&self) -> usize {
        self.by_lot.len()
    }

    /// Each row's feature of the field at this place among [`segment_fields`].
    pub fn features(&self, place: usize) -> impl Iterator<Item = &Feature> {
        self.by_lot.values().map(move |row| &row.features[place])
    }

    /// How many meet every term.
    pub fn count(&self, segment: &[Term]) -> u64 {
        let is_inside =
            |row: &&Arc<KeptRow>| segment.iter().all(|term| term.holds(&row.features[term.place]));
        self.by_lot.values().filter(is_inside).count() as u64
    }
}
