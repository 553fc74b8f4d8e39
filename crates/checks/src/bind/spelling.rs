//! Explains a changed cell by how a file spells it, and names the option that would read it right.
//!
//! Invariant: an option is named only if the two values are equal under it.

use concord_canon::{Cause, Diagnosis, Form, PerSide, Remedy, Role, Value};
use concord_federation::files::{BinaryFormat, EpochUnit, NULL_WORDS, Quoting};

use super::Field;
use crate::side::Side;

/// A column whose cells the options for files could read in another way.
#[derive(Debug, Clone)]
pub struct Spelled {
    /// Its name on its side.
    column: String,
    /// It is a text file's. Otherwise it is SQLite's, to which only `date_format` applies.
    is_text: bool,
    is_json: bool,
    other_quoting: Option<Quoting>,
    /// The check's `quoting` would change how the other side is read too.
    shares_quoting: bool,
}

/// A value under another option, and what to say if that makes it equal.
struct Rereading {
    value: Option<String>,
    phrase: String,
    remedy: Option<Remedy>,
}

impl Spelled {
    /// `None` for a column that no such option applies to.
    pub(super) fn find(sides: PerSide<&Side>, role: Role, index: usize) -> Option<Self> {
        let part = &sides[role].parts[0];
        let column = part.column(index);
        let files = part.files().filter(|_| column.ty.is_untyped());
        let mut other_files = sides[role.other()].parts.iter().filter_map(|part| part.files());
        (files.is_some() || part.epoch_as_timestamp(index, EpochUnit::Seconds).is_some()).then(
            || Self {
                column: column.name.clone(),
                is_text: files.is_some(),
                is_json: files.is_some_and(|files| files.is_json()),
                other_quoting: files.and_then(|files| files.other_quoting()),
                shares_quoting: other_files.any(|files| files.has_quoting()),
            },
        )
    }

    fn as_counts(&self, text: &str, role: Role) -> Vec<Rereading> {
        let reread = |unit: EpochUnit| {
            let counted = unit.word().trim_start_matches("epoch_");
            Some(Rereading {
                value: Some(unit.read(text)?),
                phrase: format!("is in {counted} since 1970 in the {role}"),
                remedy: Some(Remedy::DateFormat(format!("{} = {}", self.column, unit.word()))),
            })
        };
        // Zero is the same time in every unit.
        let units = EpochUnit::ALL.into_iter().filter(|_| text != "0");
        units.filter_map(reread).collect()
    }

    fn as_bytes(text: &str, role: Role) -> Vec<Rereading> {
        let reread = |format: BinaryFormat| {
            Some(Rereading {
                value: Some(format.read(text)?),
                phrase: format!("is written as {} in the {role}", format.word()),
                remedy: Some(Remedy::BinaryFormat(format.word())),
            })
        };
        BinaryFormat::ALL.into_iter().filter_map(reread).collect()
    }

    /// `text` is a string of JSON, in its quotes.
    fn as_document(text: &str, role: Role) -> Option<Rereading> {
        let held = serde_json::from_str::<String>(text).ok()?;
        held.starts_with(['{', '[']).then(|| Rereading {
            value: Some(held),
            phrase: format!("is inside a JSON string in the {role}"),
            remedy: Some(Remedy::CompareAs(Form::Json)),
        })
    }

    fn with_other_quoting(&self, text: &str, role: Role) -> Vec<Rereading> {
        let Some(quoting) = self.other_quoting else { return Vec::new() };
        let word = quoting.word();
        let phrase = match self.shares_quoting {
            true => {
                format!("is quoted in another way (write ?quoting={word} after the {role}'s path)")
            }
            false => format!("is quoted in another way in the {role}"),
        };
        let remedy = (!self.shares_quoting).then_some(Remedy::Quoting(word));
        let reread = |value| Rereading { value, phrase: phrase.clone(), remedy: remedy.clone() };
        quoting.rereadings(text).into_iter().map(reread).collect()
    }

    fn as_null(text: &str, role: Role) -> Option<Rereading> {
        NULL_WORDS.contains(&text).then(|| Rereading {
            value: None,
            phrase: format!("has the text '{text}' for NULL in the {role}"),
            remedy: Some(Remedy::NullText(text.into())),
        })
    }

    fn rereadings(&self, text: &str, role: Role, form: Form) -> Vec<Rereading> {
        let mut all = match form {
            Form::Date | Form::Timestamp => self.as_counts(text, role),
            Form::Binary if self.is_text => Self::as_bytes(text, role),
            Form::Json if self.is_json => Vec::from_iter(Self::as_document(text, role)),
            _ => Vec::new(),
        };
        all.extend(self.with_other_quoting(text, role));
        all.extend(Self::as_null(text, role).filter(|_| self.is_text));
        all
    }
}

impl Field {
    /// Gives `diagnosis` the phrase and the remedy of a spelling, if one explains the difference.
    pub fn with_spelling(&self, diagnosis: Diagnosis, values: PerSide<&Value<'_>>) -> Diagnosis {
        for role in Role::BOTH {
            let (Some(spelled), Value::Text(text) | Value::Unparsed(text)) =
                (&self.spelled[role], values[role])
            else {
                continue;
            };
            for Rereading { value, phrase, remedy } in
                spelled.rereadings(text, role, self.rule.form())
            {
                let value = value.map_or(Value::Null, |text| Value::Text(text.into()));
                let [source, target] =
                    Role::BOTH.map(|at| if at == role { &value } else { values[at] });
                if self.rule.accepts(source, target) {
                    return Diagnosis { phrase, remedy, ..diagnosis };
                }
            }
        }
        match self.rule.have_other_currencies(values) {
            true => Diagnosis {
                cause: Cause::Other,
                phrase: "is in another currency".into(),
                remedy: None,
            },
            false => diagnosis,
        }
    }
}
