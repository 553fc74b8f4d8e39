//! Queries that show the buckets that differ, for a person to run in a side's own client.

use std::collections::BTreeSet;

use concord_canon::{Kind, Role, Value};
use concord_dialects::{Select, quote_with};
use concord_federation::{Condition, RemoteQuery};

use super::Content;
use crate::bind::{Comparison, Mask};
use crate::diff::Diff;
use crate::read::{HashColumns, Placement, Scheme, in_buckets, in_local_buckets};
use crate::side::{Part, WindowFilter};

/// Where no SQL can find a bucket, up to this many keys are listed.
const MAX_KEYS: usize = Diff::FIRST_ROWS;

/// Whether the first differing rows must be read for their keys. No SQL finds a hashed bucket on a source
/// that does not hash, so there the query lists keys.
pub fn needs_keys(comparison: &Comparison, placement: &Placement, scheme: &Scheme) -> bool {
    let remote = comparison.parts().filter(|part| part.remote().is_some()).count();
    let has_streamed_table = placement.pushed_parts(comparison).len() < remote;
    has_streamed_table && scheme.buckets.use_key_digest()
}

impl Content {
    /// A query for each part of a side. They select all the differing rows of `buckets`, which are
    /// sorted, among others.
    pub fn drilldown(&self, role: Role, buckets: &[i32]) -> Option<String> {
        if buckets.is_empty() {
            return None;
        }
        let query = |(index, part): (usize, &Part)| match part.remote() {
            Some(query) => {
                self.remote_query(part, query, self.placement.is_pushed(role, index), buckets)
            }
            None => self.local_query(part, buckets),
        };
        let queries: Vec<_> =
            self.comparison.sides[role].parts.iter().enumerate().map(query).collect();
        Some(queries.join(";\n"))
    }

    fn remote_query(
        &self,
        part: &Part,
        query: &RemoteQuery,
        is_pushed: bool,
        buckets: &[i32],
    ) -> String {
        let fields = &self.comparison.fields;
        let scheme = &self.diff.plan.scheme;
        let mut conditions = Vec::new();
        // With a key, differing rows are also looked for outside the window.
        if let Some(WindowFilter::Remote(window)) = &part.window
            && !fields.has_key
        {
            conditions.push(window.clone());
        }
        if is_pushed && scheme.buckets.use_key_digest() {
            let setting = |at: &usize| query.dialect.spell_as_here(&fields[*at].column(part).ty);
            let settings = BTreeSet::from_iter(scheme.exact_key.fields.iter().filter_map(setting));
            conditions.extend(settings.into_iter().map(|sql| Mask::NO_VALUES.condition(sql)));
        }
        let hashed = is_pushed.then(|| HashColumns::new(&self.comparison, scheme, part)).flatten();
        match in_buckets(buckets.to_vec(), scheme, fields, part, hashed.as_ref()) {
            none if none.is_empty() => conditions.extend(self.by_keys(part, query)),
            in_buckets => conditions.extend(in_buckets),
        }
        query.clone().filtered(conditions).shown_whole()
    }

    /// In Concord's own SQL.
    fn local_query(&self, part: &Part, buckets: &[i32]) -> String {
        let is_file = part.local().is_some_and(|local| local.file().is_some());
        let from = if is_file { quote_with('\'', &part.label) } else { part.label.clone() };
        let mut filters = part.local().map(|local| local.filter_texts()).unwrap_or_default();
        if let Some(ranges) = self.diff.plan.scheme.buckets.ranges() {
            let condition = in_local_buckets(buckets, ranges, &self.comparison.fields, part);
            filters.extend(condition.map(|condition| condition.shown().to_owned()));
        }
        Select { columns: vec!["*".into()], from, filters, ..Select::default() }.without_limit(&[])
    }

    /// A condition that holds in each differing row, if all of them are known.
    fn by_keys(&self, part: &Part, query: &RemoteQuery) -> Option<Condition> {
        let fields = &self.comparison.fields;
        let rows = &self.diff.first_rows[part.role];
        if self.diff.has_unlisted || rows.len() > MAX_KEYS {
            return None;
        }
        // Masked fields are left out, so that the others can be shown.
        let mut shown = fields.key.clone();
        shown.retain(|at| !fields[*at].mask.hides());
        let of_row = |row: &Vec<Option<Value<'static>>>| {
            let holds = |at: &usize| {
                let output = fields[*at].output(part)?;
                let value = row[*at].as_ref()?;
                let ty = &output.column.ty;
                // Other values may be stored in another spelling.
                let is_plain = match ty.kind {
                    Kind::Float { .. } => false,
                    Kind::Text { .. } | Kind::Integer { .. } => true,
                    _ => !ty.loose,
                };
                is_plain.then(|| query.dialect.holds(&output.sql, value, ty))?
            };
            let tests: Vec<_> = shown.iter().filter_map(holds).collect();
            (!tests.is_empty()).then(|| format!("({})", tests.join(" AND ")))
        };
        let mut tests = rows.iter().map(of_row).collect::<Option<Vec<_>>>()?;
        tests.dedup();
        let sql =
            if tests.is_empty() { "1 = 0".into() } else { format!("({})", tests.join(" OR ")) };
        Some(fields.mask_over(&shown).condition(sql))
    }
}
