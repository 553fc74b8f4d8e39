//! Remembers the keys that a drill has seen, as constants in their source's SQL. With them an index
//! finds the rows that differ, where a hashed key id would take one more scan.

use std::sync::Arc;

use concord_canon::Kind;
use concord_dialects::Dialect;
use concord_federation::{Condition, Output};
use concord_udfs::Cells;
use datafusion::common::HashMap;
use parking_lot::Mutex;

use crate::bind::{Fields, Mask};
use crate::read::conditions::in_list;
use crate::read::{Buckets, ListedBy, RowDigest, Rows, Scheme, Selection};
use crate::side::Part;

/// The constants of each key id. One is `None` if it is not safe to search for.
type Constants = HashMap<i128, Vec<Option<String>>>;

pub struct KeyLiterals {
    /// A text or UUID column of the key that an index starts with, if the part has one.
    key: Option<(Output, Arc<dyn Dialect>, Mask)>,
    /// `None` unless the last drill has read the keys.
    seen: Mutex<Option<Constants>>,
}

impl KeyLiterals {
    pub fn new(fields: &Fields, part: &Part) -> Self {
        let key = fields.key.iter().map(|at| &fields[*at]).find_map(|field| {
            let is_plain =
                matches!(field.column(part).ty.kind, Kind::Text { padded: false, .. } | Kind::Uuid);
            if !is_plain || field.mask.hides() || !field.is_indexed(part) {
                return None;
            }
            Some((field.output(part)?, Arc::clone(&part.remote()?.dialect), field.mask))
        });
        Self { key, seen: Mutex::default() }
    }

    /// Begins a drill. Gives the column for it to read as well, if its keys are worth keeping.
    pub fn start(&self, scheme: &Scheme, fields: &Fields, selection: &Selection) -> Option<Output> {
        let is_worth_it = selection.values_follow
            && matches!(scheme.buckets, Buckets::Hashed(_))
            && scheme.identifies_keys(fields);
        let column = self.key.as_ref().filter(|_| is_worth_it).map(|(column, ..)| column.clone());
        *self.seen.lock() = column.is_some().then(HashMap::new);
        column
    }

    /// Takes in some rows of the drill, with that column.
    pub fn add(&self, digests: &[RowDigest], keys: &Cells) {
        let (Some((Output { column, .. }, dialect, _)), Some(seen)) =
            (&self.key, &mut *self.seen.lock())
        else {
            return;
        };
        for (row, digest) in digests.iter().enumerate() {
            let key = keys.value(row, &column.ty);
            // Other text may not compare with the column's character set.
            let is_plain = key.text().is_some_and(|text| {
                !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
            });
            let constant = if is_plain { dialect.literal(&key, &column.ty) } else { None };
            seen.entry(digest.key_id).or_default().push(constant);
        }
    }

    /// A condition that holds in all the rows of a list of keys that the last drill has covered.
    pub fn condition(&self, rows: &Rows) -> Option<Condition> {
        let Rows::Listed { by: ListedBy::KeyId, in_order, .. } = rows else { return None };
        let (key, dialect, mask) = self.key.as_ref()?;
        let seen = self.seen.lock();
        let seen = seen.as_ref()?;
        let constants = in_order.iter().filter_map(|(_, id)| seen.get(id)).flatten();
        let constants = constants.cloned().collect::<Option<Vec<_>>>()?;
        let column = match key.column.ty.kind {
            Kind::Uuid => key.sql.clone(),
            _ => dialect.indexed_text(&key.sql, &key.column.ty),
        };
        let fits = constants.len() <= dialect.list_limits().1 / 4;
        fits.then(|| mask.condition(in_list(&**dialect, &column, &constants)))
    }
}
