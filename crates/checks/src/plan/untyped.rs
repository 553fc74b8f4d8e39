//! Has each column of a text file read as the type of its partner. Where neither has a type, what
//! both of them hold decides.

use std::collections::BTreeMap;

use concord_canon::{Form, Kind, SOURCE, TARGET};
use concord_error::Result;
use concord_federation::files::Guess;

use super::{Columns, Policies};
use crate::side::Side;

/// Gives its notes.
pub async fn settle(
    sides: &mut [Side; 2],
    columns: &Columns,
    policies: &mut Policies,
) -> Result<Vec<String>> {
    futures::try_join!(survey(&sides[SOURCE]), survey(&sides[TARGET]))?;
    let (mut kinds, mut guessed) = ([Vec::new(), Vec::new()], BTreeMap::<_, Vec<_>>::new());
    for (index, pair) in columns.pairs.iter().enumerate() {
        let types = [SOURCE, TARGET].map(|side| &sides[side].column(pair.columns[side]).ty);
        let kind = match (policies.compared_as(index), types.map(|ty| ty.is_untyped())) {
            (_, [false, false]) => continue,
            (Some(form), _) => form.kind(),
            // Its digits are not those of a decimal number.
            _ if types.iter().any(|ty| ty.bit_width().is_some()) => Kind::TEXT,
            (None, [true, false]) => types[TARGET].kind,
            (None, [false, true]) => types[SOURCE].kind,
            (None, [true, true]) => {
                let source = guess(&sides[SOURCE], pair.columns[SOURCE]).await?;
                let form = shared_form(source, guess(&sides[TARGET], pair.columns[TARGET]).await?);
                if form != Form::Text {
                    policies.compare_as(index, form);
                    let names = guessed.entry(form.to_string()).or_default();
                    names.extend((!pair.ignored).then_some(pair.name.as_str()));
                }
                form.kind()
            }
        };
        for side in [SOURCE, TARGET] {
            kinds[side].push((pair.columns[side], kind));
        }
    }
    for side in sides {
        read_as(side, &kinds[side.role]).await?;
    }
    let note = |(form, names): (String, Vec<&str>)| {
        format!("{}: compared as {form}, which is what both sides hold", names.join(", "))
    };
    Ok(guessed.into_iter().filter(|(_, names)| !names.is_empty()).map(note).collect())
}

async fn survey(side: &Side) -> Result<()> {
    for part in &side.parts {
        if let Some(files) = part.files() {
            files.sql_schema().await.map_err(|error| side.blame(error))?;
        }
    }
    Ok(())
}

async fn guess(side: &Side, column: usize) -> Result<Guess> {
    let mut all = Guess::Nothing;
    for part in &side.parts {
        let own = match (part.files(), part.stored(column)) {
            (Some(files), Some(stored)) => files.guess(stored).await?,
            _ => Guess::Mostly(Form::Text),
        };
        all = match (all, own) {
            (Guess::Nothing, only) | (only, Guess::Nothing) => only,
            _ if all == own => own,
            _ => Guess::Mostly(shared_form(all, own)),
        };
    }
    Ok(all)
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

async fn read_as(side: &mut Side, kinds: &[(usize, Kind)]) -> Result<()> {
    for part in &mut side.parts {
        let Some(files) = part.files() else { continue };
        let stored = |(column, kind): &(usize, Kind)| Some((part.stored(*column)?, *kind));
        let own: Vec<_> = kinds.iter().filter_map(stored).collect();
        let files = files.read_as(&own).await?;
        part.reread(files);
        let mut notes = part.notes();
        notes.retain(|note| !side.notes.contains(note));
        side.notes.extend(notes);
    }
    Ok(())
}
