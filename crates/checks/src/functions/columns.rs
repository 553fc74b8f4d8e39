//! `reconcile_columns`: which columns differ. Each is hashed together with its key, so that values
//! which have changed rows show.

use std::sync::Arc;

use concord_canon::{Role, SOURCE, TARGET};
use concord_error::Result;

use super::check::{Check, Checked, Entry};
use super::row::result_row;
use crate::account::{Account, ColumnClass};
use crate::bind::{Bound, Field, KeyOrigin, Shown, Use};
use crate::content::Content;
use crate::diff::Want;
use crate::note::Note;
use crate::options::CheckName;
use crate::read::{FieldSet, Statistic};
use crate::stats::measure;

pub struct ColumnsCheck;

result_row! {
    #[derive(Default)]
    pub struct ColumnDetails {
        column_name: String,
        source_hash: Shown,
        target_hash: Shown,
    }
}

impl Check for ColumnsCheck {
    type Details = ColumnDetails;

    async fn run(bound: &Bound) -> Result<Checked<ColumnDetails>> {
        let comparison = Arc::new(bound.whole_rows()?);
        let fields = &comparison.fields;
        let key = if fields.has_key { &fields.key[..] } else { &[] };
        let with_key = |field| {
            [key, if key.contains(&field) { &[] } else { std::slice::from_ref(&field) }].concat()
        };
        let mut statistics = vec![Statistic::Rows];
        for field in 0..fields.len() {
            statistics.push(Statistic::Checksum(FieldSet::new(&comparison, with_key(field))));
        }
        let measured = measure(&comparison, &statistics).await?;
        let rows = measured.coverage.rows.unwrap_or_default();

        let mut entries = Vec::new();
        for (field, checksum) in fields.iter().zip(1..) {
            let sums = Role::BOTH.map(|role| measured.figures[role].get(0, checksum).count);
            let mut notes = Vec::new();
            let mut class = if rows[SOURCE] != rows[TARGET] {
                ColumnClass::DifferentRowCounts
            } else if sums[SOURCE] == sums[TARGET] {
                ColumnClass::Equal
            } else if measured.is_exact[checksum] && !field.rule.needs_values() {
                ColumnClass::Different
            } else {
                notes.push(Note::ComparedRowByRow);
                compare_row_by_row(bound, field).await?
            };
            if class == ColumnClass::Equal && field.rule.is_lenient() {
                class = ColumnClass::Tolerated;
            }
            notes.extend(key_note(bound));
            // The hash of one row, or of a few, would give a value away.
            let [source_hash, target_hash] =
                sums.map(|sum| field.mask.show_derived(|| Some(sum.to_string())));
            let details =
                ColumnDetails { column_name: field.name.clone(), source_hash, target_hash };
            let account = Account::ColumnValues { name: field.name.clone(), class };
            entries.push(Entry { notes, ..Entry::new(account, details) });
        }
        Ok(Checked::new(CheckName::Columns.word(), entries, measured.coverage))
    }

    fn lost_column(name: &str) -> Option<ColumnDetails> {
        Some(ColumnDetails { column_name: name.into(), ..ColumnDetails::default() })
    }
}

/// Says so if values can change rows without changing their column's hash.
fn key_note(bound: &Bound) -> Option<Note> {
    let is_unique = || {
        bound.sides.iter().any(|side| {
            let column = |pair: &usize| side.column(bound.columns.pairs[*pair].columns[side.role]);
            let in_key =
                |name: &String| bound.key.pairs.iter().any(|pair| column(pair).name == *name);
            side.indexes().iter().any(|index| index.unique && index.columns.iter().all(in_key))
        })
    };
    match bound.key.origin {
        KeyOrigin::None => Some(Note::NoKeyForColumns),
        KeyOrigin::Given if !is_unique() => Some(Note::KeyNotUnique),
        _ => None,
    }
}

/// A content check of one column.
async fn compare_row_by_row(bound: &Bound, field: &Field) -> Result<ColumnClass> {
    let pair = bound.columns.pairs.iter().position(|pair| pair.columns == field.columns);
    let comparison = bound.compare(&bound.key.pairs, pair.as_slice(), Use::Value)?;
    let mut diff = Content::run(comparison, Want::Keys(0)).await?.diff;
    diff.drain().await?;
    let rows = diff.total();
    Ok(match (rows.differences(), rows.unsettled) {
        (0, 0) if rows.tolerated > 0 => ColumnClass::Tolerated,
        (0, 0) => ColumnClass::Equal,
        (0, _) => ColumnClass::Unsettled,
        _ => ColumnClass::Different,
    })
}
