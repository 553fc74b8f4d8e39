//! The keys of one side of a join, by which a source narrows the other side.
//!
//! They only save work. The join itself still compares every key, so a scan that starts before the
//! keys are known, or that is offered too many, just reads all its rows.

use std::collections::HashSet;
use std::sync::OnceLock;

use datafusion::common::ScalarValue;

use super::{Abilities, Condition, Constant, RemoteQuery};

/// The values of one key in all the rows of a side, once that side has been read to its end.
#[derive(Debug, Default)]
pub struct JoinKeys(OnceLock<HashSet<ScalarValue>>);

impl JoinKeys {
    pub fn publish(&self, values: HashSet<ScalarValue>) {
        self.0.get_or_init(|| values);
    }
}

impl RemoteQuery {
    /// The query without the rows whose output at `index` is none of the keys, if those are known
    /// and at most `room`, which it lessens by their number.
    pub(super) fn narrowed_to(self, index: usize, keys: &JoinKeys, room: &mut usize) -> Self {
        let Some(values) = keys.0.get().filter(|values| values.len() <= *room) else { return self };
        let condition = match values.iter().map(Constant::new).collect::<Option<Vec<_>>>() {
            Some(constants) if constants.is_empty() => Some("1 = 0".into()),
            Some(constants) => Abilities::new(&*self.dialect, false)
                .may_be_one_of(&self.outputs[index], &constants),
            None => None,
        };
        *room -= condition.as_ref().map_or(0, |_| values.len());
        self.filtered(condition.map(Condition::on_join_keys))
    }

    /// The query as `EXPLAIN` shows it before the keys are known.
    pub(super) fn awaiting_keys(self) -> Self {
        self.filtered([Condition::on_join_keys(String::new())])
    }
}
