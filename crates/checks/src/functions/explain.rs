//! `reconcile_explain`: many differences as a few findings.

use std::collections::BTreeMap;
use std::sync::Arc;

use concord_canon::{Cause, SOURCE, calendar, number};
use concord_error::Result;
use concord_report::{Difference, Finding, Hint};

use super::diff;
use crate::content::{CHANGED, Content, EXTRA, MISSING, RowDifference, position};
use crate::context::Call;
use crate::output::{Row, counted, grouped, row};
use crate::plan::Comparison;

/// A cause that takes more forms than this in one column, such as cuts at many lengths, is one finding.
const MOST_FORMS: usize = 4;
const LONGEST_EXAMPLE: usize = 80;

pub async fn run(call: Call) -> Result<Vec<Row>> {
    let (prepared, mut content) = diff::start(&call, "reconcile_explain", usize::MAX).await?;
    let (comparison, mut findings) = (Arc::clone(&content.scheme.comparison), Findings::default());
    while let Some(difference) = content.next().await? {
        findings.add(&comparison, &difference);
    }
    diff::finish(&prepared, "explain", &content, false);
    let of_column = |lost: Difference| Finding {
        summary: format!(
            "{} is not in the target",
            lost.column_name.as_deref().unwrap_or_default()
        ),
        row_count: content.total().rows[SOURCE],
        kind: lost.kind.unwrap_or_default(),
        column_name: lost.column_name,
        hint: lost.hint.map(|text| Hint::new(text, Vec::new())),
        ..Finding::default()
    };
    let all =
        diff::unpartnered(&comparison).into_iter().map(of_column).chain(findings.finish(&content));
    Ok(all
        .map(|f| {
            row![
                f.kind,
                f.column_name,
                f.cause,
                f.row_count,
                f.example,
                f.hint.map(|hint| hint.to_string()),
                f.summary
            ]
        })
        .collect())
}

#[derive(Default)]
pub struct Findings {
    /// By column and cause, and within those by phrase. The empty phrase stands for all.
    changed: BTreeMap<(String, Cause), BTreeMap<String, Pattern>>,
    /// By side, and by whether they are copies of a key that the other side has.
    surplus: BTreeMap<(usize, bool), Pattern>,
}

#[derive(Default, Clone)]
struct Pattern {
    rows: u64,
    example: String,
    hint: Option<String>,
    /// Of the key's first column, as long as it has been a number or a date in every row.
    span: Option<[i128; 2]>,
}

impl Findings {
    /// Returns the rows of `reconcile_diff` for the difference.
    pub fn add(&mut self, comparison: &Comparison, difference: &RowDifference) -> Vec<Difference> {
        let cells = difference.cells(comparison);
        for (cell, diagnosis) in &cells {
            if let Some((diagnosis, column)) = diagnosis.as_ref().zip(cell.column_name.clone()) {
                let forms = self.changed.entry((column, diagnosis.cause)).or_default();
                let phrase = if forms.contains_key("") { "" } else { &diagnosis.phrase };
                let example = || {
                    format!(
                        "{}: {} → {}",
                        cell.row_key.as_deref().unwrap_or_default(),
                        shown(&cell.source_value),
                        shown(&cell.target_value)
                    )
                };
                let found = Pattern { rows: 1, hint: diagnosis.hint.clone(), ..Pattern::default() };
                forms
                    .entry(phrase.into())
                    .or_insert_with(|| Pattern {
                        example: example(),
                        hint: found.hint.clone(),
                        ..Pattern::default()
                    })
                    .absorb(found);
                if forms.len() > MOST_FORMS {
                    let all = std::mem::take(forms).into_values().reduce(|mut all, other| {
                        all.absorb(other);
                        all
                    });
                    forms.extend(all.map(|all| (String::new(), all)));
                }
            } else if let Some((side, row)) = difference.row() {
                let first = comparison
                    .key
                    .first()
                    .filter(|field| comparison.has_key && !comparison.fields[**field].masked);
                let key = first.and_then(|field| {
                    position(
                        &comparison.fields[*field].rule.readings[side]
                            .read(row.values[*field].clone()),
                    )
                });
                let new = || Pattern {
                    example: cell.row_key.clone().unwrap_or_default(),
                    span: key.map(|key| [key; 2]),
                    ..Pattern::default()
                };
                let pattern =
                    self.surplus.entry((side, row.other_side_has_key)).or_insert_with(new);
                pattern.rows += 1;
                pattern.span = pattern
                    .span
                    .zip(key)
                    .map(|([least, most], key)| [least.min(key), most.max(key)]);
            }
        }
        cells.into_iter().map(|(cell, _)| cell).collect()
    }

    /// The largest first.
    pub fn finish(self, content: &Content) -> Vec<Finding> {
        let mut findings = Vec::new();
        for ((side, is_copy), pattern) in self.surplus {
            let kind = [MISSING, EXTRA][side];
            let summary = match is_copy {
                true => format!(
                    "{} of keys that the {} has fewer times",
                    counted(pattern.rows, &format!("{kind} duplicate")),
                    ["target", "source"][side]
                ),
                false => where_keys_are(content, side, &pattern),
            };
            let cause = is_copy.then(|| Cause::Duplicate.name().into());
            findings.push(Finding {
                kind: kind.into(),
                cause,
                row_count: pattern.rows,
                summary,
                example: pattern.example,
                ..Finding::default()
            });
        }
        for ((column, cause), forms) in self.changed {
            for (phrase, Pattern { rows, example, hint, .. }) in forms {
                let phrase = match (phrase.as_str(), cause) {
                    ("", Cause::Truncated) => "is cut short",
                    ("", Cause::TimeShift) => "is shifted by various amounts",
                    ("", Cause::Scaled) => "is multiplied by various powers of ten",
                    ("", _) => "differs",
                    (own, _) => own,
                };
                findings.push(Finding {
                    kind: CHANGED.into(),
                    summary: format!("{column} {phrase} in {}", counted(rows, "row")),
                    column_name: Some(column.clone()),
                    cause: Some(cause.name().into()),
                    row_count: rows,
                    example,
                    hint: hint.map(|text| Hint::new(text, Vec::new())),
                });
            }
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.row_count));
        findings
    }
}

impl Pattern {
    /// Of two tolerances the wider serves both. Other hints must agree.
    fn absorb(&mut self, other: Self) {
        self.rows += other.rows;
        let tolerance = |hint: &Option<String>| {
            let (_, amount) = hint.as_ref()?.strip_prefix("tolerance")?.rsplit_once("= ")?;
            number::to_big(amount.split([' ', '\'']).next()?)
        };
        match tolerance(&self.hint).zip(tolerance(&other.hint)) {
            Some((own, wider)) if wider > own => self.hint = other.hint,
            Some(_) => {}
            None => drop(self.hint.take_if(|hint| Some(&*hint) != other.hint.as_ref())),
        }
    }
}

fn where_keys_are(content: &Content, side: usize, pattern: &Pattern) -> String {
    let (rows, kind) = (pattern.rows, [MISSING, EXTRA][side]);
    let plain = format!("{} {} {kind}", counted(rows, "row"), if rows == 1 { "is" } else { "are" });
    let comparison = &content.scheme.comparison;
    let (Some([least, most]), Some(first)) =
        (pattern.span.filter(|_| rows > 1), comparison.key.first())
    else {
        return plain;
    };
    let is_date = comparison.fields[*first].rule.form() != concord_canon::Form::Number;
    let key = |key: i128| {
        if is_date {
            calendar::format_date(key.clamp(-(1 << 40), 1 << 40) as i64)
        } else {
            grouped(key)
        }
    };
    let lead = format!("the {} {kind} rows are", grouped(rows));
    match content.extents[1 - side].filter(|_| !content.has_unlisted) {
        _ if content.total().rows[1 - side] == 0 => {
            format!("{lead} all there are: the {} is empty", ["target", "source"][side])
        }
        Some([_, other_most]) if least > other_most => {
            format!("{lead} all the keys from {} up", key(least))
        }
        Some([other_least, _]) if most < other_least => {
            format!("{lead} all the keys up to {}", key(most))
        }
        _ if most - least + 1 == rows.into() && comparison.key.len() == 1 => {
            format!("{lead} the keys from {} to {}", key(least), key(most))
        }
        _ if least == most => {
            format!("{lead} all under {} = {}", comparison.fields[*first].name, key(least))
        }
        _ => format!("{plain}, with keys between {} and {}", key(least), key(most)),
    }
}

fn shown(value: &Option<String>) -> String {
    match value {
        None => "NULL".into(),
        Some(text) if text.chars().count() > LONGEST_EXAMPLE => {
            format!("'{}…'", text.chars().take(LONGEST_EXAMPLE).collect::<String>())
        }
        Some(text) => format!("'{text}'"),
    }
}
