//! The patterns among changed cells: one for each column, cause and form of that cause.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use concord_canon::{Cause, Form, Kind, PerSide, Remedy, Role, SOURCE, Value, number};
use concord_report::Finding;

use super::Outcome;
use super::segment::{Candidate, KeptRows, Pattern};
use crate::bind::{Field, Fields, Shown};
use crate::content::inferred_key::is_named_like_a_key;
use crate::diff::{Described, DifferenceKind, RowDifference};
use crate::text::counted;

/// A cause that takes more forms than this in one column, such as cuts at many lengths, is one finding.
const MAX_FORMS: usize = 4;
const MAX_EXAMPLE_CHARS: usize = 80;
/// The commonest change is looked for among this many, the first whose values are short.
const MAX_COUNTED_CHANGES: usize = 256;
const MAX_COUNTED_VALUE_BYTES: usize = 60;
/// It is named if it is in this many rows, and in one of so many of its pattern.
const MIN_COMMON_ROWS: u64 = 3;
const COMMON_IS_ONE_IN: u64 = 10;
/// Among amounts a few rows may agree by chance, and the net difference says more.
const COMMON_AMOUNT_IS_ONE_IN: u64 = 2;

#[derive(Default)]
pub struct Changes {
    by_cause: BTreeMap<ColumnCause, Forms>,
    /// The rows that have been taken in: those that the key has paired, and those paired by nearness.
    rows_by_key: u64,
    rows_by_nearness: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ColumnCause {
    column: String,
    field: usize,
    cause: Cause,
    by_nearest_row: bool,
}

/// The forms that one cause takes in one column, by their phrase. `None` stands for all of them.
type Forms = BTreeMap<Option<String>, ChangedCells>;

struct ChangedCells {
    rows: u64,
    /// Those of the rows in which no other cell has changed.
    rows_otherwise_equal: u64,
    example: String,
    /// One that serves for all of them.
    remedy: Option<Remedy>,
    /// The sum of target less source. `None` once a value is no number.
    net: Option<BigDecimal>,
    /// In how many rows each source value became each target value.
    by_values: BTreeMap<PerSide<Shown>, u64>,
    kept: KeptRows,
}

impl Changes {
    pub fn add(
        &mut self,
        fields: &Fields,
        difference: &RowDifference,
        described: &Described,
        by_nearest_row: bool,
        candidate: &mut Candidate<'_>,
    ) {
        let [Some(source), Some(target)] = &difference.rows else { return };
        *if by_nearest_row { &mut self.rows_by_nearness } else { &mut self.rows_by_key } += 1;
        for change in &described.changes {
            let diagnosis = &change.diagnosis;
            let field = &fields[change.field];
            let column_cause = ColumnCause {
                column: field.name.clone(),
                field: change.field,
                cause: diagnosis.cause,
                by_nearest_row,
            };
            let forms = self.by_cause.entry(column_cause).or_default();
            let phrase = (!forms.contains_key(&None)).then(|| diagnosis.phrase.clone());
            let cells = forms.entry(phrase).or_insert_with(|| {
                let [source, target] = change.values.each_ref().map(quoted);
                let key = described.row_key.clone().shortened();
                ChangedCells {
                    rows: 0,
                    rows_otherwise_equal: 0,
                    example: format!("{key}: {source} → {target}"),
                    remedy: diagnosis.remedy.clone(),
                    net: has_net(field).then(BigDecimal::default),
                    by_values: BTreeMap::new(),
                    kept: KeptRows::default(),
                }
            });
            cells.add(1, (described.changes.len() == 1).into(), diagnosis.remedy.clone());
            cells.add_to_net(field, [source, target].map(|row| &row.values[change.field]));
            if diagnosis.cause == Cause::Other && !field.mask.hides() {
                cells.count_values(&change.values);
            }
            cells.kept.offer(candidate);
            if forms.len() > MAX_FORMS {
                let all = std::mem::take(forms).into_values().reduce(ChangedCells::merge);
                forms.extend(all.map(|all| (None, all)));
            }
        }
    }

    pub fn finish(self, outcome: &Outcome) -> Vec<Pattern> {
        let is_offered = self.judge_of_remedies(outcome);
        let mut patterns = Vec::new();
        for (ColumnCause { column, field: at, cause, by_nearest_row }, forms) in self.by_cause {
            let field = &outcome.comparison.fields[at];
            for (phrase, cells) in forms {
                let phrase = phrase.as_deref().unwrap_or(match cause {
                    Cause::Truncated => "is cut short",
                    Cause::TimeShift => "is shifted by various amounts",
                    Cause::Scaled => "is multiplied by various powers of ten",
                    _ => "differs",
                });
                let mut summary =
                    format!("{} {phrase} in {}", field.title(), counted(cells.rows, "row"));
                summary.extend(cells.commonest_change());
                if by_nearest_row {
                    summary += ", if each missing row is paired with its nearest extra row";
                }
                let remedy = cells.remedy.as_ref().filter(|remedy| is_offered(remedy, at, &cells));
                let hint = remedy.map(|remedy| field.hint(remedy));
                let net = cells.net.as_ref().filter(|_| outcome.is_complete);
                let finding = Finding {
                    kind: DifferenceKind::Changed.name().into(),
                    column_name: Some(column.clone()),
                    cause: Some(cause.name().into()),
                    row_count: cells.rows,
                    summary,
                    example: cells.example,
                    net_difference: net.and_then(|net| show_net(field, net).into_text()),
                    by_nearest_row,
                    ..Finding::default()
                };
                patterns.push(Pattern {
                    finding: finding.with_hint(hint),
                    role: SOURCE,
                    changed_field: Some(at),
                    rows: cells.kept,
                });
            }
        }
        patterns
    }

    /// A test of whether a remedy is to be offered for some cells of a field. One that converts the
    /// column must mend more of its cells than it could break, and no fewer rows. A column can be
    /// converted in one way only, so only the way that mends the most is offered.
    fn judge_of_remedies(
        &self,
        outcome: &Outcome,
    ) -> impl Fn(&Remedy, usize, &ChangedCells) -> bool + use<> {
        let mut changed_cells = BTreeMap::<usize, u64>::new();
        let mut best_conversions = BTreeMap::<usize, (u64, Remedy)>::new();
        for (ColumnCause { field, .. }, forms) in &self.by_cause {
            for ChangedCells { rows, remedy, .. } in forms.values() {
                *changed_cells.entry(*field).or_default() += rows;
                if let Some(remedy) = remedy.as_ref().filter(|each| each.breaks_equal_values())
                    && best_conversions.get(field).is_none_or(|(most, _)| most < rows)
                {
                    best_conversions.insert(*field, (*rows, remedy.clone()));
                }
            }
        }
        let changed = u128::from(outcome.total.changed + self.rows_by_nearness);
        let paired = u128::from(outcome.paired_rows() + self.rows_by_nearness);
        let taken_in = u128::from(self.rows_by_key + self.rows_by_nearness).max(1);
        // Where only the first differences were taken in, they stand for all.
        let in_all = move |rows: u64| u128::from(rows) * changed / taken_in;
        move |remedy: &Remedy, field: usize, cells: &ChangedCells| {
            !remedy.breaks_equal_values()
                || (best_conversions[&field].1 == *remedy
                    && in_all(cells.rows) + in_all(changed_cells[&field]) > paired
                    && in_all(cells.rows_otherwise_equal) + changed >= paired)
        }
    }
}

impl ChangedCells {
    fn add(&mut self, rows: u64, rows_otherwise_equal: u64, remedy: Option<Remedy>) {
        self.rows += rows;
        self.rows_otherwise_equal += rows_otherwise_equal;
        self.remedy = self.remedy.take().zip(remedy).and_then(|(so_far, next)| so_far.merge(next));
    }

    /// NULL adds nothing, as in a sum.
    fn add_to_net(&mut self, field: &Field, values: PerSide<&Value<'_>>) {
        let number = |role: Role| match field.rule.readings[role].read(values[role].clone()) {
            Value::Null => Some(BigDecimal::default()),
            value => number::to_big(&value.as_number()?),
        };
        self.net = self.net.take().and_then(|net| {
            let [source, target] = Role::BOTH.map(number);
            Some(net + target? - source?)
        });
    }

    fn count_values(&mut self, values: &PerSide<Shown>) {
        let is_short = |value: &Shown| value.text().map_or(0, str::len) <= MAX_COUNTED_VALUE_BYTES;
        if let Some(rows) = self.by_values.get_mut(values) {
            *rows += 1;
        } else if self.by_values.len() < MAX_COUNTED_CHANGES && values.iter().all(is_short) {
            self.by_values.insert(values.clone(), 1);
        }
    }

    fn merge(mut self, mut other: Self) -> Self {
        self.add(other.rows, other.rows_otherwise_equal, other.remedy);
        self.net = self.net.zip(other.net).map(|(a, b)| a + b);
        // Two forms share no pair of values.
        self.by_values.append(&mut other.by_values);
        self.kept.merge(other.kept);
        self
    }

    /// The end of the summary, if one change of value stands out.
    fn commonest_change(&self) -> Option<String> {
        let (values, &rows) = self.by_values.iter().rev().max_by_key(|(_, rows)| **rows)?;
        let [source, target] = values.each_ref().map(quoted_if_unclear);
        let one_in = if self.net.is_some() { COMMON_AMOUNT_IS_ONE_IN } else { COMMON_IS_ONE_IN };
        let stands_out = rows >= MIN_COMMON_ROWS && rows * one_in >= self.rows;
        stands_out.then(|| match rows == self.rows {
            true => format!(", always {source} → {target}"),
            false => format!(", most often {source} → {target} ({})", counted(rows, "row")),
        })
    }
}

/// Whether the sum of a field's changes means something, and may be shown.
fn has_net(field: &Field) -> bool {
    matches!(field.rule.form(), Form::Number | Form::Float { .. })
        && !field.mask.hides()
        && !is_named_like_a_key(&field.name)
}

/// With the decimals of the side that declares the most.
fn show_net(field: &Field, net: &BigDecimal) -> Shown {
    let scale = |role: &Role| match field.rule.readings[*role].ty.kind {
        Kind::Decimal { scale, .. } => scale,
        _ => None,
    };
    let role = Role::BOTH.into_iter().max_by_key(scale).unwrap_or(SOURCE);
    field.show(role, &Value::Number(number::from_big(net).into()))
}

fn quoted(value: &Shown) -> String {
    match value.text() {
        None => "NULL".into(),
        Some(_) => format!("'{}'", value.clone().cut(MAX_EXAMPLE_CHARS)),
    }
}

fn quoted_if_unclear(value: &Shown) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    match value.text() {
        Some(text) if !matches!(text, "" | "NULL") && text.chars().all(is_plain) => text.into(),
        _ => quoted(value),
    }
}
