//! A row that differs, and the rows of `reconcile_diff` that tell of it.

use concord_canon::{Cause, Diagnosis, SOURCE, TARGET, diagnose};
use concord_report::Difference;

use crate::plan::Comparison;
use crate::records::ValueRow;

pub const MISSING: &str = "missing";
pub const EXTRA: &str = "extra";
pub const CHANGED: &str = "changed";

#[derive(Debug, Clone)]
pub struct RowDifference {
    /// At least one is there.
    pub rows: [Option<ValueRow>; 2],
    /// Where both are there: the fields that no rule accepts.
    pub changed: Vec<usize>,
}

impl RowDifference {
    /// `None` when the rules accept the pair.
    pub fn of(comparison: &Comparison, rows: [Option<ValueRow>; 2]) -> Option<Self> {
        let [Some(source), Some(target)] = &rows else {
            return Some(Self { rows, changed: Vec::new() });
        };
        let differs = |at: &usize| {
            !comparison.fields[*at].rule.accepts(&source.values[*at], &target.values[*at])
        };
        let changed: Vec<_> = (0..comparison.fields.len()).filter(differs).collect();
        (!changed.is_empty()).then_some(Self { rows, changed })
    }

    pub fn kind(&self) -> &'static str {
        match self.rows {
            [Some(_), Some(_)] => CHANGED,
            [Some(_), None] => MISSING,
            [None, _] => EXTRA,
        }
    }

    /// The source's row if there is one, else the target's, with its side.
    pub fn row(&self) -> Option<(usize, &ValueRow)> {
        [SOURCE, TARGET].into_iter().find_map(|side| Some((side, self.rows[side].as_ref()?)))
    }

    /// What can be said without a value beyond the key.
    pub fn outline(&self, comparison: &Comparison) -> Difference {
        let row_key =
            self.row().map(|(side, row)| comparison.row_key(side, &row.values)).unwrap_or_default();
        let is_duplicate =
            self.kind() != CHANGED && self.row().is_some_and(|(_, row)| row.other_side_has_key);
        let cause = is_duplicate.then(|| Cause::Duplicate.name().to_owned());
        Difference {
            kind: Some(self.kind().into()),
            row_key: Some(row_key),
            cause,
            ..Difference::default()
        }
    }

    /// One for a missing or an extra row, and one for each changed cell with its diagnosis.
    pub fn cells(&self, comparison: &Comparison) -> Vec<(Difference, Option<Diagnosis>)> {
        let outline = self.outline(comparison);
        let [Some(source), Some(target)] = &self.rows else { return vec![(outline, None)] };
        let cell = |at: &usize| {
            let (field, values) =
                (&comparison.fields[*at], [&source.values[*at], &target.values[*at]]);
            let mut diagnosis = comparison
                .with_names(field, |names| diagnose(&field.rule, values[0], values[1], names));
            if field.masked {
                // Lengths and factors tell something of the values.
                (diagnosis.phrase, diagnosis.hint) = ("differs".into(), None);
            }
            let difference = Difference {
                column_name: Some(field.name.clone()),
                source_value: field.show(SOURCE, values[SOURCE]),
                target_value: field.show(TARGET, values[TARGET]),
                cause: Some(diagnosis.cause.name().into()),
                hint: diagnosis.hint.clone(),
                ..outline.clone()
            };
            (difference, Some(diagnosis))
        };
        self.changed.iter().map(cell).collect()
    }
}
