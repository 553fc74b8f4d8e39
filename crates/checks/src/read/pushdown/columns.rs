//! The SQL by which a source works out a row's bucket, key id and digests.

use concord_canon::{Kind, Reading};
use concord_dialects::native;
use concord_dialects::render::Rendered;
use concord_federation::{Abilities, Disclosure, Output, RemoteQuery};

use super::reply::RowReply;
use crate::bind::{Comparison, Fields};
use crate::read::conditions::bucket_number;
use crate::read::intervals::IntervalSql;
use crate::read::scheme::HashMethod;
use crate::read::{Buckets, FieldSet, Scheme, group_outputs};
use crate::side::Part;

/// A number that is wide enough for any integer key.
const ANY_INTEGER: Kind = Kind::Decimal { precision: Some(38), scale: Some(0) };

/// One part's expressions for the fields of a [`crate::read::RowDigest`].
pub struct HashColumns {
    pub groups: Vec<Output>,
    pub bucket: Output,
    pub key_id: Output,
    pub row: Output,
    pub decisive: Option<Output>,
}

impl HashColumns {
    /// `None` for a part that its source cannot hash.
    pub fn new(comparison: &Comparison, scheme: &Scheme, part: &Part) -> Option<Self> {
        let fields = &comparison.fields;
        let can = Abilities::new(&*part.pushable()?.dialect, true);
        let hashing = can.hashing?;
        let digest = |set: &FieldSet| match scheme.method {
            HashMethod::Native => native_digest(fields, scheme, set, part, can),
            _ => Some(can.digest(&row_text(set, fields, part).ok()?)?.output),
        };
        let key_text = row_text(&scheme.exact_key, fields, part).ok()?;
        let bucket = match &scheme.buckets {
            Buckets::Ranges(ranges) => {
                let key = fields[ranges.field].output(part)?;
                let number = bucket_number(ranges, &key, can.dialect, hashing)?;
                Output::computed(number, Kind::BIGINT, Disclosure::Key)
            }
            Buckets::Intervals(intervals) => {
                let digest = can.digest(&key_text)?.output;
                IntervalSql::new(intervals, fields, part)?.bucket(hashing, &digest.sql)?
            }
            Buckets::Hashed(count) => can.bucket(&can.digest(&key_text)?.output, *count)?,
        };
        let key_id = if scheme.has_integer_key {
            let key = fields[scheme.exact_key.fields[0]].output(part)?;
            Output::computed(key.operand(can.dialect), ANY_INTEGER, Disclosure::Key)
        } else {
            Output::computed(hashing.md5_text(&key_text.sql), Kind::TEXT, Disclosure::Summary)
        };
        let decisive = match scheme.decisive_to_hash() {
            Some(set) => Some(digest(set)?),
            None => None,
        };
        let groups = group_outputs(fields, part, can)?;
        Some(Self { groups, bucket, key_id, row: digest(&scheme.row)?, decisive })
    }

    /// The count and the sum of digests of these rows, by group and bucket.
    pub(super) fn totals(&self, rows: &RemoteQuery) -> Option<RemoteQuery> {
        let can = Abilities::new(&*rows.dialect, true);
        let groups = self.groups.iter().chain([&self.bucket]).cloned().collect();
        Some(rows.aggregating(groups, vec![can.count_rows(), can.checksum(&self.row)?]))
    }

    /// The groups, and then the columns that `reply` reads.
    pub(super) fn of_each_row(&self, reply: RowReply) -> Vec<Output> {
        let row = reply.has_row.then_some(&self.row);
        let decisive = self.decisive.as_ref().filter(|_| reply.has_decisive);
        let always = self.groups.iter().chain([&self.bucket, &self.key_id]);
        always.chain(row).chain(decisive).cloned().collect()
    }
}

/// The canonical text of some fields, as SQL. `Err` is a field that the source cannot render.
pub fn row_text(set: &FieldSet, fields: &Fields, part: &Part) -> Result<Rendered, usize> {
    let first = set.fields.first().copied().unwrap_or(0);
    let can = Abilities::new(&*part.remote().ok_or(first)?.dialect, true);
    let columns = with_readings(set, fields, part).ok_or(first)?;
    can.row_text(&set.layout, &columns).map_err(|at| set.fields.get(at).copied().unwrap_or(first))
}

/// The digest of some fields by the engine's own hash.
fn native_digest(
    fields: &Fields,
    scheme: &Scheme,
    set: &FieldSet,
    part: &Part,
    can: Abilities<'_>,
) -> Option<Output> {
    let columns = with_readings(set, fields, part)?;
    let steps = set.fields.iter().map(|at| scheme.steps[*at]);
    let sql = native::row_digest(can.hashing?, steps.zip(can.inputs(&columns)).collect())?;
    // This hash was not made to hide what goes into it.
    Some(Output::computed(sql, Kind::BIGINT, Disclosure::Value))
}

fn with_readings(set: &FieldSet, fields: &Fields, part: &Part) -> Option<Vec<(Output, Reading)>> {
    let column = |at: &usize| Some((fields[*at].output(part)?, fields[*at].reading(part)));
    set.fields.iter().map(column).collect()
}
