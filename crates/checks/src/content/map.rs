//! What a report shows beyond the differences: the buckets as a map, and differing rows whole.

use concord_canon::{SOURCE, TARGET, Value};
use concord_report::{BucketMap, BucketSpan, Evidence, WholeRow};

use super::Content;
use crate::bind::{Field, Fields};
use crate::diff::RowDifference;
use crate::read::NO_RANGE;

const MAX_SPANS: u64 = 512;
/// Values beside the changed ones are only there to recognise a row by.
const MAX_VALUE_CHARS: usize = 200;
const MAX_WHOLE_ROW_BYTES: usize = 8 << 20;

impl Content {
    /// The evidence that goes with the findings: the compared columns, and the map.
    pub fn columns_and_map(&self) -> Evidence {
        let fields = &self.comparison.fields;
        let expression = |field: &Field| Some((field.name.clone(), field.expression.clone()?));
        Evidence {
            columns: fields.names(&fields.positions()),
            expressions: fields.iter().filter_map(expression).collect(),
            map: Some(self.map()),
            ..Evidence::default()
        }
    }

    /// The buckets of all groups, with neighbours joined until few enough are left to draw.
    fn map(&self) -> BucketMap {
        let buckets = &self.diff.plan.scheme.buckets;
        let count = buckets.count();
        let ranged = buckets.ranges().map(|ranges| (ranges, &self.comparison.fields[ranges.field]));
        let step = count.div_ceil(MAX_SPANS).max(1);
        let span = |first: u64| {
            let end = count.min(first + step);
            let mut span = BucketSpan {
                first_bucket: first as i64,
                last_bucket: end as i64 - 1,
                ..BucketSpan::default()
            };
            if let Some((ranges, field)) = ranged {
                let show = |key: Value<'_>| {
                    field.mask.show_derived(|| key.text().map(Into::into)).into_text()
                };
                span.key_from = (first > 0).then(|| ranges.first_key(first)).and_then(show);
                span.key_to = (end < count).then(|| ranges.key_before(end)).and_then(show);
            }
            span
        };
        let mut spans: Vec<_> = (0..count).step_by(step as usize).map(span).collect();
        let mut outside: Option<BucketSpan> = None;
        for (at, account) in &self.diff.accounts {
            let index = u64::try_from(at.bucket).ok().map(|bucket| (bucket / step) as usize);
            let span = match index.and_then(|index| spans.get_mut(index)) {
                Some(span) => span,
                None => outside.get_or_insert_with(|| BucketSpan {
                    first_bucket: NO_RANGE.into(),
                    last_bucket: NO_RANGE.into(),
                    ..BucketSpan::default()
                }),
            };
            span.source_rows += account.rows[SOURCE];
            span.target_rows += account.rows[TARGET];
            span.missing += account.missing;
            span.extra += account.extra;
            span.changed += account.changed;
        }
        spans.extend(outside);
        BucketMap { range_column: ranged.map(|(_, field)| field.name.clone()), spans }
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
    pub fn add(&mut self, fields: &Fields, difference: &RowDifference, position: usize) {
        let Some((role, row)) = difference.row() else { return };
        if self.bytes >= MAX_WHOLE_ROW_BYTES {
            return;
        }
        let shown = fields.iter().zip(&row.values).map(|(field, value)| field.show(role, value));
        let values: Vec<_> = shown.map(|value| value.cut(MAX_VALUE_CHARS).into_text()).collect();
        let bytes =
            |value: &Option<String>| size_of_val(value) + value.as_ref().map_or(0, String::len);
        self.bytes += values.iter().map(bytes).sum::<usize>();
        self.rows.push(WholeRow { position, values });
    }
}
