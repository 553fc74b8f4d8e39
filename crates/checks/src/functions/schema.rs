//! `reconcile_schema`: which columns have a partner, and whether their types mean the same.

use concord_canon::{Role, SOURCE, TARGET, TypeMatch, match_types};
use concord_error::Result;
use concord_report::Evidence;

use super::check::{Check, Checked, Entry};
use super::row::result_row;
use crate::account::Account;
use crate::bind::{Bound, Coverage, Use};
use crate::note::Note;
use crate::options::{CheckName, EQUIVALENT_TYPES};

pub struct SchemaCheck;

result_row! {
    pub struct SchemaDetails {
        source_column: Option<String>,
        target_column: Option<String>,
        source_type: Option<String>,
        target_type: Option<String>,
        compared_as: Option<String>,
        category: &'static str,
    }
}

impl Check for SchemaCheck {
    type Details = SchemaDetails;

    async fn run(bound: &Bound) -> Result<Checked<SchemaDetails>> {
        bound.require_no_hidden_columns()?;
        let equivalents = bound.options.get(EQUIVALENT_TYPES)?;
        // In the source's order, and then the columns that only the target has.
        let mut entries = Vec::new();
        for (index, pair) in
            bound.columns.pairs.iter().enumerate().filter(|(_, pair)| !pair.ignored)
        {
            entries.push(((SOURCE, pair.columns[SOURCE]), of_pair(bound, index, &equivalents)?));
        }
        for role in Role::BOTH {
            let alone = bound.columns.alone[role].iter();
            entries
                .extend(alone.map(|index| ((role, *index), of_lone_column(bound, role, *index))));
        }
        entries.sort_by_key(|(position, _)| *position);
        let entries: Vec<_> = entries.into_iter().map(|(_, entry)| entry).collect();
        let unlike = entries.iter().filter_map(|entry| match &entry.account {
            Account::ColumnTypes { name, are_alike: false, .. } => Some(name.clone()),
            Account::LoneColumn { name, lacking } if *lacking == TARGET => Some(name.clone()),
            _ => None,
        });
        let kept = Evidence { unlike_columns: unlike.collect(), ..Evidence::default() };
        let coverage = Coverage::without_reading(None);
        Ok(Checked { name: CheckName::Schema.word(), entries, coverage, kept })
    }
}

/// `equivalents` are the items of `equivalent_types`.
fn of_pair(
    bound: &Bound,
    index: usize,
    equivalents: &[(&str, &str)],
) -> Result<Entry<SchemaDetails>> {
    let pair = &bound.columns.pairs[index];
    let [source, target] = Role::BOTH.map(|role| bound.sides[role].column(pair.columns[role]));
    let rule = bound.field(pair, Some(index), Use::Value)?.rule;
    let TypeMatch { matches, narrowing } = match_types(&source.ty, &target.ty);
    let is_declared_alike = |(a, b): &(&str, &str)| {
        (source.ty.is_named(a) && target.ty.is_named(b))
            || (source.ty.is_named(b) && target.ty.is_named(a))
    };
    let are_alike =
        matches || bound.policies.is_overridden(index) || equivalents.iter().any(is_declared_alike);
    let types = [source.ty.native.clone(), target.ty.native.clone()];
    let details = SchemaDetails {
        source_column: Some(source.name.clone()),
        target_column: Some(target.name.clone()),
        source_type: Some(types[SOURCE].clone()),
        target_type: Some(types[TARGET].clone()),
        compared_as: Some(rule.form().to_string()),
        category: if are_alike { "matched" } else { "type_mismatch" },
    };
    let notes =
        narrowing.map(Note::Narrowing).into_iter().chain(rule.notes.into_iter().map(Note::Rule));
    let account = Account::ColumnTypes { name: pair.name.clone(), types, are_alike };
    Ok(Entry { notes: notes.collect(), ..Entry::new(account, details) })
}

fn of_lone_column(bound: &Bound, role: Role, index: usize) -> Entry<SchemaDetails> {
    let column = bound.sides[role].column(index);
    let on_its_side = |text: &String| Role::BOTH.map(|side| (side == role).then(|| text.clone()));
    let [source_column, target_column] = on_its_side(&column.name);
    let [source_type, target_type] = on_its_side(&column.ty.native);
    let category = ["missing_in_target", "missing_in_source"][role];
    let entry = Entry::new(
        Account::LoneColumn { name: column.name.clone(), lacking: role.other() },
        SchemaDetails {
            source_column,
            target_column,
            source_type,
            target_type,
            compared_as: None,
            category,
        },
    );
    let note = (role == TARGET).then(|| Note::OnlyInTarget(vec![column.name.clone()]));
    Entry { notes: note.into_iter().collect(), ..entry }
}
