//! Has each column of a text file read as the type of its partner. Where neither has a type, what
//! both of them hold decides.

use std::collections::BTreeMap;

use concord_canon::{Form, Kind, PerSide, Role, SOURCE, TARGET};
use concord_federation::files::{Currencies, FileTable, Guess, ReadAs};

use super::{Columns, Policies};
use crate::note::Note;
use crate::side::{Part, Side};

/// Settles the type of each untyped column, and gives notes on those that it had to guess.
pub fn settle(sides: &mut PerSide<Side>, columns: &Columns, policies: &mut Policies) -> Vec<Note> {
    let mut kinds = PerSide::<Vec<_>>::default();
    let mut guessed = BTreeMap::new();
    let mut mixed = Vec::new();
    for (index, pair) in columns.pairs.iter().enumerate() {
        let opens_strings = policies.compared_as(index) == Some(Form::Json);
        let types = Role::BOTH.map(|side| &sides[side].column(pair.columns[side]).ty);
        let kind = match (policies.compared_as(index), types.map(|ty| ty.is_untyped())) {
            (_, [false, false]) => continue,
            (Some(form), _) => form.kind(),
            // Its digits are not those of a decimal number.
            _ if types.iter().any(|ty| ty.bit_width().is_some()) => Kind::TEXT,
            (None, [true, false]) => types[TARGET].kind,
            (None, [false, true]) => types[SOURCE].kind,
            // A tolerance says that the column holds numbers or times.
            (None, [true, true])
                if could_mistake_strings(sides, pair.columns) && !policies.has_tolerance(index) =>
            {
                policies.compare_as(index, Form::Json);
                mixed.extend((!pair.ignored).then(|| pair.name.clone()));
                Kind::Json
            }
            (None, [true, true]) => {
                let source = guess(&sides[SOURCE], pair.columns[SOURCE]);
                let form = shared_form(source, guess(&sides[TARGET], pair.columns[TARGET]));
                if form != Form::Text {
                    policies.compare_as(index, form);
                }
                if form != Form::Text && !pair.ignored {
                    let (_, names) = guessed.entry(form.to_string()).or_insert((form, Vec::new()));
                    names.push(pair.name.clone());
                }
                form.kind()
            }
        };
        let keeps_currency = have_rival_currencies(sides, pair.columns);
        if keeps_currency && kind.is_number() {
            policies.keep_currencies(index);
        }
        for side in Role::BOTH {
            kinds[side].push((pair.columns[side], ReadAs { kind, keeps_currency, opens_strings }));
        }
    }
    for side in sides {
        read_as(side, &kinds[side.role]);
    }
    let notes = guessed.into_values().map(|(form, names)| Note::GuessedType(names, form));
    notes.chain((!mixed.is_empty()).then_some(Note::MixedJson(mixed))).collect()
}

/// Whether both sides are JSON files, and a string in a pair of their columns could be taken for
/// another value in it, as `"5"` for `5`.
fn could_mistake_strings(sides: &PerSide<Side>, columns: PerSide<usize>) -> bool {
    let mut stored: Vec<(&FileTable, usize)> = Vec::new();
    for role in Role::BOTH {
        for part in &sides[role].parts {
            match (part.files(), part.stored(columns[role])) {
                (Some(files), Some(column)) if files.is_json() && !files.is_partition(column) => {
                    stored.push((files, column));
                }
                _ => return false,
            }
        }
    }
    stored.iter().any(|(files, column)| files.has_lookalikes(*column))
        && stored.iter().any(|(files, column)| files.has_more_than_strings(*column))
}

fn guess(side: &Side, column: usize) -> Guess {
    let mut all = Guess::Nothing;
    for part in &side.parts {
        let of_part = match (part.files(), part.stored(column)) {
            (Some(files), Some(stored)) => files.guess(stored),
            _ => Guess::Mostly(Form::Text),
        };
        all = match (all, of_part) {
            (Guess::Nothing, only) | (only, Guess::Nothing) => only,
            _ if all == of_part => of_part,
            _ => Guess::Mostly(shared_form(all, of_part)),
        };
    }
    all
}

/// Whether the two columns of a pair could have unlike currency signs in one row.
fn have_rival_currencies(sides: &PerSide<Side>, columns: PerSide<usize>) -> bool {
    let [source, target] = Role::BOTH.map(|role| {
        let signs = |part: &Part| Some(part.files()?.currencies(part.stored(columns[role])?));
        sides[role].parts.iter().filter_map(signs).fold(Currencies::default(), Currencies::union)
    });
    source.count() > 0 && target.count() > 0 && source.union(target).count() > 1
}

fn shared_form(a: Guess, b: Guess) -> Form {
    let forms = match (a, b) {
        (Guess::Nothing, Guess::Mostly(form)) | (Guess::Mostly(form), Guess::Nothing) => {
            return form;
        }
        // Nothing says that the two are spelled in different ways.
        (Guess::Nothing, _) | (_, Guess::Nothing) | (Guess::Unsure(_), Guess::Unsure(_)) => {
            return Form::Text;
        }
        (Guess::Mostly(a) | Guess::Unsure(a), Guess::Mostly(b) | Guess::Unsure(b)) => [a, b],
    };
    match forms {
        [a, b] if a == b => a,
        [Form::Date, Form::Timestamp] | [Form::Timestamp, Form::Date] => Form::Timestamp,
        // Each of these is also written as a number.
        [Form::Number, form @ (Form::Date | Form::Timestamp | Form::Boolean)]
        | [form @ (Form::Date | Form::Timestamp | Form::Boolean), Form::Number] => form,
        _ => Form::Text,
    }
}

fn read_as(side: &mut Side, kinds: &[(usize, ReadAs)]) {
    for part in &mut side.parts {
        let Some(files) = part.files() else { continue };
        let stored = |(column, kind): &(usize, ReadAs)| Some((part.stored(*column)?, *kind));
        let stored_kinds: Vec<_> = kinds.iter().filter_map(stored).collect();
        let files = files.read_as(&stored_kinds);
        part.reread(files);
        let mut notes = part.notes();
        notes.retain(|note| !side.notes.contains(note));
        side.notes.extend(notes);
    }
}
