//! The patterns among missing and extra rows, and where their keys lie.

use std::collections::BTreeMap;

use concord_canon::{Cause, Form, Role, calendar};
use concord_report::Finding;

use super::Outcome;
use super::segment::{Candidate, KeptRows, Pattern};
use crate::bind::{Fields, Shown};
use crate::diff::{Described, DifferenceKind};
use crate::read::{Extent, position};
use crate::sort::records::ValueRow;
use crate::text::{counted, grouped};

/// By side, and by whether they are copies of a key that the other side has.
#[derive(Default)]
pub struct LoneRows(BTreeMap<(Role, bool), Group>);

struct Group {
    rows: u64,
    example: Shown,
    /// Of the key's first column, as long as it has been a number or a date in every row.
    keys: Extent,
    kept: KeptRows,
}

impl LoneRows {
    pub fn add(
        &mut self,
        fields: &Fields,
        role: Role,
        row: &ValueRow,
        described: &Described,
        candidate: &mut Candidate<'_>,
    ) {
        // The ends of a span of keys are shown, so a masked key has none.
        let first = fields.key.first().filter(|at| fields.has_key && !fields[**at].mask.hides());
        let key = first.and_then(|at| {
            position(&fields[*at].rule.readings[role].read(row.values[*at].clone()))
        });
        let group = self.0.entry((role, described.is_duplicate)).or_insert_with(|| Group {
            rows: 0,
            example: described.row_key.clone().shortened(),
            keys: key.map(|key| [key; 2]),
            kept: KeptRows::default(),
        });
        group.rows += 1;
        group.keys =
            group.keys.zip(key).map(|([least, most], key)| [least.min(key), most.max(key)]);
        group.kept.offer(candidate);
    }

    pub fn finish(self, outcome: &Outcome) -> Vec<Pattern> {
        let pattern = |((role, is_duplicate), group): ((Role, bool), Group)| {
            let kind = DifferenceKind::only_in(role).name();
            let summary = match is_duplicate {
                true => format!(
                    "{} of keys that the {} has fewer times",
                    counted(group.rows, &format!("{kind} duplicate")),
                    role.other()
                ),
                false => where_keys_are(outcome, role, &group),
            };
            let finding = Finding {
                kind: kind.into(),
                cause: is_duplicate.then(|| Cause::Duplicate.name().into()),
                row_count: group.rows,
                summary,
                example: group.example.to_string(),
                ..Finding::default()
            };
            Pattern { finding, role, changed_field: None, rows: group.kept }
        };
        self.0.into_iter().map(pattern).collect()
    }
}

/// A sentence on the rows that only one side has, and on where their keys lie.
fn where_keys_are(outcome: &Outcome, role: Role, group: &Group) -> String {
    let rows = group.rows;
    let kind = DifferenceKind::only_in(role).name();
    let plain = format!("{} {} {kind}", counted(rows, "row"), if rows == 1 { "is" } else { "are" });
    let fields = &outcome.comparison.fields;
    let (Some([least, most]), Some(first), 2..) = (group.keys, fields.key.first(), rows) else {
        return plain;
    };
    let first = &fields[*first];
    let key = |key: i128| {
        first.mask.show_derived(|| {
            Some(match first.rule.form() {
                Form::Number => grouped(key),
                _ => calendar::format_date(key.clamp(-(1 << 40), 1 << 40) as i64),
            })
        })
    };
    let lead = format!("the {} {kind} rows are", grouped(rows));
    let other_side = if outcome.is_complete { outcome.extents[role.other()] } else { None };
    match other_side {
        _ if outcome.total.rows[role.other()] == 0 => {
            format!("{lead} all there are: the {} is empty", role.other())
        }
        Some([_, other_most]) if least > other_most => {
            format!("{lead} all the keys from {} up", key(least))
        }
        Some([other_least, _]) if most < other_least => {
            format!("{lead} all the keys up to {}", key(most))
        }
        _ if most - least + 1 == rows.into() && fields.key.len() == 1 => {
            format!("{lead} the keys from {} to {}", key(least), key(most))
        }
        _ if least == most => format!("{lead} all under {} = {}", first.title(), key(least)),
        _ => format!("{plain}, with keys between {} and {}", key(least), key(most)),
    }
}
