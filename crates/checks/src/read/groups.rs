//! The groups of `group_by`. A source groups by raw values, and groups that turn out equal under
//! the rules get one number here.

use std::collections::HashMap;
use std::sync::Arc;

use concord_canon::{Role, Value};
use concord_federation::{Abilities, Output};
use parking_lot::Mutex;

use crate::bind::{Fields, Shown};
use crate::side::Part;
use crate::sort::records::write_ordered;

/// Gives each group a number as it is first seen.
pub struct Groups {
    fields: Arc<Fields>,
    /// Each group's number and its `group_key`, by bytes that sort as its values do.
    known: Mutex<HashMap<Vec<u8>, (u32, Shown)>>,
}

impl Groups {
    pub fn new(fields: &Arc<Fields>) -> Self {
        Self { fields: Arc::clone(fields), known: Mutex::default() }
    }

    /// A row's group. `value` gives the value of each group column by its position among them.
    pub fn number<'a>(&self, role: Role, value: impl Fn(usize) -> Value<'a>) -> u32 {
        if self.fields.groups.is_empty() {
            return 0;
        }
        let fields = || self.fields.groups.iter().map(|field| &self.fields[*field]).enumerate();
        let value = |at: usize| {
            let value = value(at);
            let pairing = self.fields[self.fields.groups[at]].rule.pairing(role, &value);
            pairing.map_or(value, |pairing| pairing.instant)
        };
        let mut bytes = Vec::new();
        for (at, field) in fields() {
            write_ordered(&field.rule.readings[role], value(at), &mut bytes);
        }
        let group_key = || match self.fields.groups[..] {
            [only] => self.fields[only].show_common(role, value(0)),
            _ => Shown::object(
                fields().map(|(at, field)| (field.name.as_str(), field.show_json(role, value(at)))),
            ),
        };
        let mut known = self.known.lock();
        let next = known.len() as u32;
        known.entry(bytes).or_insert_with(|| (next, group_key())).0
    }

    /// Each group's number and `group_key`, in the order of their values. With no `group_by`, or
    /// no rows, there is just group 0, so that a check always has a verdict.
    pub fn in_order(&self) -> Vec<(u32, Shown)> {
        let mut all: Vec<_> = self.known.lock().clone().into_iter().collect();
        if all.is_empty() {
            return vec![(0, Shown::default())];
        }
        all.sort();
        all.into_iter().map(|(_, group)| group).collect()
    }
}

/// What a source must select and group by: one column for each of `group_by`, then any that only
/// keep long values apart. `None` when it cannot keep all values apart.
pub fn group_outputs(fields: &Fields, part: &Part, can: Abilities<'_>) -> Option<Vec<Output>> {
    let mut keys = Vec::new();
    let mut digests = Vec::new();
    for field in &fields.groups {
        let grouping = can.group(&fields[*field].output(part)?)?;
        keys.push(grouping.key);
        digests.extend(grouping.digest);
    }
    Some([keys, digests].concat())
}
