//! What follows from the passes over a table's text files.

use concord_canon::{ColumnType, Form, Kind};
use concord_error::Result;

use super::columns::Slot;
use super::{Files, Part};
use crate::counted;
use crate::spelling::{Clues, Given, Habits, Holds, ReadAs, Tally};
use crate::text::{Cell, Sort};

/// Each has an item for every column.
#[derive(Debug, Default)]
pub struct Survey {
    given: Vec<Given>,
    pub totals: Vec<Tally>,
    /// Of the values that folders give.
    partitions: Vec<Tally>,
    /// What plain SQL sees, unless that is text or what the files declare.
    pub types: Vec<Option<ColumnType>>,
}

/// What a column with no type holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    Nothing,
    /// Most of its cells are of this form, and none would lose something by being read so.
    Mostly(Form),
    /// As above, but their spelling is in doubt.
    Unsure(Form),
}

impl Files {
    /// Adds up what each file holds.
    pub(super) fn take_survey(&self) -> Result<Survey> {
        let mut survey = Survey::default();
        for (index, column) in self.columns.iter().enumerate() {
            let (given, mut partitions) = (self.options.given(&column.name)?, Tally::default());
            for text in self.parts.iter().filter_map(|part| part.partition(index)) {
                partitions.add(Cell { text, sort: Sort::Text }, 0, given);
            }
            let mut total = partitions.clone();
            self.parts
                .iter()
                .filter_map(|part| part.tally(index))
                .for_each(|own| total.merge(own, 1, 0));
            survey.given.push(given);
            survey.totals.push(total);
            survey.partitions.push(partitions);
        }
        let sql_type = |column: usize| {
            let holds = self.all_clues(&survey, column).map(|clues| clues.holds());
            let kind = holds.fold(Holds::Nothing, Holds::and).kind();
            // `month=01` is a number, as Hive has it.
            let folders = &survey.partitions[column];
            let is_count =
                folders.cells > 0
                    && survey.totals[column].cells == folders.cells
                    && self.parts.iter().filter_map(|part| part.partition(column)).all(|text| {
                        text.len() <= 2 && text.bytes().all(|byte| byte.is_ascii_digit())
                    });
            let kind = kind.or(is_count.then(|| (Kind::BIGINT, "bigint".into())));
            kind.filter(|_| self.fields[column].is_none())
                .map(|(kind, name)| ColumnType::new(kind, name))
        };
        survey.types = (0..self.columns.len()).map(sql_type).collect();
        Ok(survey)
    }

    /// `None` where the file gives the column a type, or does not have it.
    pub(super) fn clues<'a>(
        &'a self,
        survey: &'a Survey,
        part: &'a Part,
        column: usize,
    ) -> Option<Clues<'a>> {
        let (own, file) = match part.slots[column] {
            Slot::Partition(_) => (&survey.partitions[column], None),
            _ => (part.tally(column)?, part.text()),
        };
        Some(Clues {
            name: &self.columns[column].name,
            given: survey.given[column],
            own,
            total: &survey.totals[column],
            habits: file.map_or(Habits::default(), |file| file.survey.habits),
            has_semicolons: file.is_some_and(|file| file.has_semicolons),
        })
    }

    fn all_clues<'a>(
        &'a self,
        survey: &'a Survey,
        column: usize,
    ) -> impl Iterator<Item = Clues<'a>> {
        self.parts.iter().filter_map(move |part| self.clues(survey, part, column))
    }

    pub(super) fn guess(&self, survey: &Survey, column: usize) -> Guess {
        let total = &survey.totals[column];
        let is_count = survey.types[column].as_ref().is_some_and(|ty| ty.kind == Kind::BIGINT);
        let form = match total {
            _ if total.cells == 0 => return Guess::Nothing,
            _ if is_count || (total.is_mostly(total.numbers) && total.codes == 0) => Form::Number,
            _ if total.is_mostly(total.dates) && total.versions == 0 => {
                if total.has_clock {
                    Form::Timestamp
                } else {
                    Form::Date
                }
            }
            _ if total.is_mostly(total.times) => Form::Time,
            _ if total.is_mostly(total.booleans) && total.strings == 0 => Form::Boolean,
            _ if total.is_mostly(total.documents) => Form::Json,
            _ => Form::Text,
        };
        let is_sure =
            self.all_clues(survey, column).all(|clues| clues.spelling(form.kind().into()).is_ok());
        if is_sure { Guess::Mostly(form) } else { Guess::Unsure(form) }
    }

    /// What the pass over the files showed.
    pub(super) fn remarks(&self) -> Vec<String> {
        let surveys = self.parts.iter().filter_map(|part| Some(&part.text()?.survey));
        let mut encodings: Vec<_> =
            surveys.clone().filter_map(|own| own.remarks.encoding).collect();
        encodings.sort_unstable();
        encodings.dedup();
        let mut notes: Vec<_> =
            encodings.iter().map(|name| format!("read with encoding {name}")).collect();
        let blank_rows: u64 = surveys.clone().map(|survey| survey.remarks.blank_rows).sum();
        if blank_rows > 0 {
            let advice = match surveys.clone().any(|survey| survey.remarks.has_null_rows) {
                true => " (null_text => '' keeps rows of NULLs)",
                false => "",
            };
            notes.push(format!("{} left out{advice}", counted(blank_rows, "blank row")));
        }
        notes
    }

    /// One note for all the columns that it holds for.
    pub(super) fn spelling_notes(&self, partners: &[Option<ReadAs>]) -> Vec<String> {
        let survey = &self.survey;
        let mut notes: Vec<(String, Vec<&str>)> = Vec::new();
        for (column, kind) in
            partners.iter().enumerate().filter_map(|(at, kind)| Some((at, (*kind)?)))
        {
            for clues in self.all_clues(survey, column) {
                for note in clues.spelling(kind).map(|own| clues.notes(own)).unwrap_or_default() {
                    match notes.iter_mut().find(|(known, _)| *known == note) {
                        Some((_, names)) if names.last() == Some(&clues.name) => {}
                        Some((_, names)) => names.push(clues.name),
                        None => notes.push((note, vec![clues.name])),
                    }
                }
            }
        }
        notes.into_iter().map(|(note, names)| format!("{}: {note}", names.join(", "))).collect()
    }
}

impl Part {
    fn tally(&self, column: usize) -> Option<&Tally> {
        match self.slots[column] {
            Slot::Stored(index) => self.text()?.survey.tallies.get(index),
            _ => None,
        }
    }
}
