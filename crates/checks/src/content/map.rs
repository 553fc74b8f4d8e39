//! What a report shows beyond the differences: the buckets as a map, and differing rows whole.

use concord_canon::{SOURCE, TARGET};
use concord_report::{BucketMap, BucketSpan, WholeRow};

use super::buckets::{Buckets, NO_RANGE};
use super::{Content, RowDifference};
use crate::plan::Comparison;

const MOST_SPANS: u64 = 512;
/// Values beside the changed ones are only there to recognise a row by.
const LONGEST_VALUE_CHARS: usize = 200;
const MOST_WHOLE_ROW_BYTES: usize = 8 << 20;

impl Content {
    /// The buckets of all groups, with neighbours joined until few enough are left to draw.
    pub fn map(&self) -> BucketMap {
        let (count, ranges) = match &self.scheme.buckets {
            Buckets::Ranges(ranges) => (ranges.count(), Some(ranges)),
            Buckets::Hashed(count) => (*count, None),
        };
        let step = count.div_ceil(MOST_SPANS).max(1);
        let span = |first: u64| {
            let end = count.min(first + step);
            BucketSpan {
                first_bucket: first as i64,
                last_bucket: end as i64 - 1,
                key_from: ranges.filter(|_| first > 0).map(|ranges| ranges.key_at(first, 0)),
                key_to: ranges.filter(|_| end < count).map(|ranges| ranges.key_at(end, -1)),
                ..BucketSpan::default()
            }
        };
        let mut spans: Vec<_> = (0..count).step_by(step as usize).map(span).collect();
        let mut outside: Option<BucketSpan> = None;
        for (cell, tally) in &self.tallies {
            let place = u64::try_from(cell.bucket).ok().map(|bucket| (bucket / step) as usize);
            let span = match place.and_then(|place| spans.get_mut(place)) {
                Some(span) => span,
                None => outside.get_or_insert_with(|| BucketSpan {
                    first_bucket: NO_RANGE.into(),
                    last_bucket: NO_RANGE.into(),
                    ..BucketSpan::default()
                }),
            };
            span.source_rows += tally.rows[SOURCE];
            span.target_rows += tally.rows[TARGET];
            span.missing += tally.missing;
            span.extra += tally.extra;
            span.changed += tally.changed;
        }
        spans.extend(outside);
        let fields = &self.scheme.comparison.fields;
        BucketMap { range_column: ranges.map(|ranges| fields[ranges.field].name.clone()), spans }
    }
}

/// Collects differing rows until they take up too much room.
#[derive(Default)]
pub struct WholeRows {
    pub rows: Vec<WholeRow>,
    bytes: usize,
}

impl WholeRows {
    /// `position` is that of the row's first difference among those that are kept.
    pub fn add(&mut self, comparison: &Comparison, difference: &RowDifference, position: usize) {
        let Some((side, row)) = difference.row().filter(|_| self.bytes < MOST_WHOLE_ROW_BYTES)
        else {
            return;
        };
        let shown = comparison.fields.iter().zip(&row.values);
        let values: Vec<_> = shown.map(|(field, value)| field.show(side, value).map(cut)).collect();
        let bytes =
            |value: &Option<String>| size_of_val(value) + value.as_ref().map_or(0, String::len);
        self.bytes += values.iter().map(bytes).sum::<usize>();
        self.rows.push(WholeRow { position, values });
    }
}

fn cut(value: String) -> String {
    match value.char_indices().nth(LONGEST_VALUE_CHARS) {
        Some((end, _)) => format!("{}…", &value[..end]),
        None => value,
    }
}
