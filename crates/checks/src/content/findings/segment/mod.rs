//! Names the segment of a table that holds a pattern, such as `country = 'FR' AND booked = '2026-03-14'`.
//!
//! The pattern's rows suggest terms: values that nearly all of them have. A term is named if it is
//! much rarer in the table, and chance cannot explain that. A second term must pass the same test
//! among the rows of the first.
//!
//! Invariant: a masked column is in no term.

mod count;
mod rows;
mod significance;
mod term;

use std::collections::BTreeSet;

use concord_canon::{Role, SOURCE};
use concord_error::Result;
use concord_report::Finding;

use self::count::{Background, Counts};
pub use self::rows::{Candidate, KeptRows, RowKeeper, segment_fields};
use self::significance::{Share, ln_chance};
use self::term::Term;
use super::{MAX_SCANNED_ROWS, Outcome};

/// The chance that a check whose differences are random has a segment named.
const FALSE_ALARM_CHANCE: f64 = 0.001;
/// The share of a pattern's rows that its segment must hold.
const MIN_COVERAGE: f64 = 0.8;
/// A segment must hold no more of the table than this times its share of the pattern.
const MAX_SHARE_RATIO: f64 = 0.75;
const MIN_PATTERN_ROWS: usize = 5;
/// Segments are looked for in this many of a side's patterns, the largest.
const MAX_PATTERNS: usize = 8;
const MAX_TERMS: usize = 50;
/// To scan a side of up to this many rows once more costs little.
const MAX_CHEAP_ROWS: u64 = 100_000;
/// A larger one is scanned only for a pattern of this size, and if a pilot on its first rows bears it out.
const MIN_ROWS_FOR_A_SCAN: u64 = 12;
const PILOT_ROWS: u64 = 1000;
/// A pattern of this size needs no pilot.
const ROWS_WORTH_A_SCAN: u64 = 1000;

/// A finding, with some of its rows.
pub struct Pattern {
    pub finding: Finding,
    /// The side whose values the rows have. For changed rows that is the source.
    pub role: Role,
    pub changed_field: Option<usize>,
    pub rows: KeptRows,
}

/// The search for one pattern's segment.
struct Search {
    /// Its position among the patterns.
    pattern: usize,
    segment: Vec<Term>,
    /// The rows of the background that the segment so far holds. `None` stands for all of them.
    background_rows: Option<u64>,
    /// Those that may yet be added to the segment.
    terms: Vec<Term>,
}

/// Fills in the segment of those of a side's patterns that have one.
pub(super) async fn locate(outcome: &Outcome, role: Role, patterns: &mut [Pattern]) -> Result<()> {
    // The first differences are those of the lowest keys, and so are not drawn from the whole table.
    if !outcome.is_complete {
        return Ok(());
    }
    let fields = segment_fields(&outcome.comparison.fields);
    let mut searches = start_searches(outcome, role, &fields, patterns);
    let tries = (Term::SHAPES * fields.len() * patterns.len()) as f64;
    let most_ln_chance = (FALSE_ALARM_CHANCE / tries).ln();
    if !is_worth_counting(outcome, role, patterns, &searches, most_ln_chance).await? {
        return Ok(());
    }
    outcome.comparison.cx.run.progress.begin("finding where the differences lie", 0);
    let Some(background) = Background::open(outcome, role, term_fields(&searches), None).await?
    else {
        return Ok(());
    };
    for _ in ["first term", "second term"] {
        let segments: Vec<Vec<Term>> = searches.iter().flat_map(Search::next_segments).collect();
        if segments.is_empty() {
            break;
        }
        let mut counts = background.count(&segments).await?;
        for search in &mut searches {
            let inside = counts.inside.drain(..search.terms.len()).collect();
            search.narrow(outcome, patterns, &Counts { inside, ..counts }, most_ln_chance);
        }
    }
    for Search { pattern, mut segment, .. } in searches {
        let has_all_rows = patterns[pattern].has_all_rows();
        let Pattern { finding, rows, .. } = &mut patterns[pattern];
        if !segment.is_empty() {
            segment.sort_by_key(|term| outcome.comparison.fields[term.field].columns[role]);
            let terms: Vec<_> =
                segment.iter().map(|term| term.shown(&outcome.comparison, role)).collect();
            finding.segment = Some(terms.join(" AND "));
            finding.segment_rows = has_all_rows.then(|| rows.count(&segment));
        }
    }
    Ok(())
}

fn start_searches(
    outcome: &Outcome,
    role: Role,
    fields: &[usize],
    patterns: &[Pattern],
) -> Vec<Search> {
    let mut largest: Vec<_> = patterns.iter().enumerate().collect();
    largest.retain(|(_, pattern)| {
        let Pattern { finding, rows, .. } = pattern;
        let is_nearly_all =
            finding.row_count as f64 > MAX_SHARE_RATIO * outcome.total.rows[role] as f64;
        pattern.role == role && rows.len() >= MIN_PATTERN_ROWS && !is_nearly_all
    });
    largest.sort_by_key(|(_, pattern)| std::cmp::Reverse(pattern.finding.row_count));
    let search = |(at, pattern): (usize, &Pattern)| {
        let others =
            fields.iter().enumerate().filter(|(_, field)| Some(**field) != pattern.changed_field);
        let terms =
            others.filter_map(|(place, field)| Term::suggested_by(&pattern.rows, *field, place));
        let terms: Vec<_> = terms.take(MAX_TERMS).collect();
        let search = Search { pattern: at, segment: Vec::new(), background_rows: None, terms };
        (!search.terms.is_empty()).then_some(search)
    };
    largest.into_iter().take(MAX_PATTERNS).filter_map(search).collect()
}

/// The fields that the searches have terms on, in rising order.
fn term_fields(searches: &[Search]) -> Vec<usize> {
    let terms = searches.iter().flat_map(|search| &search.terms);
    terms.map(|term| term.field).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Whether there is a pattern that is worth what it costs to count the terms. That is little, unless
/// it takes another scan of a large side.
async fn is_worth_counting(
    outcome: &Outcome,
    role: Role,
    patterns: &[Pattern],
    searches: &[Search],
    most_ln_chance: f64,
) -> Result<bool> {
    let side_rows = outcome.total.rows[role];
    if searches.is_empty() || outcome.samples[role].is_some() || side_rows <= MAX_CHEAP_ROWS {
        return Ok(!searches.is_empty());
    }
    let mut in_patterns = Vec::new();
    let mut segments = Vec::new();
    for Search { pattern, terms, .. } in searches {
        let Pattern { finding, rows, .. } = &patterns[*pattern];
        if finding.row_count < MIN_ROWS_FOR_A_SCAN || side_rows > MAX_SCANNED_ROWS {
            continue;
        }
        for term in terms.iter().filter(|term| term.chosen_values() == 1) {
            // The first rows of a table say nothing of how common a day is.
            if term.is_one_day() || finding.row_count >= ROWS_WORTH_A_SCAN {
                return Ok(true);
            }
            let segment = vec![term.clone()];
            in_patterns.push(Share { inside: rows.count(&segment), rows: rows.len() as u64 });
            segments.push(segment);
        }
    }
    if segments.is_empty() {
        return Ok(false);
    }
    let pilot = Background::open(outcome, role, term_fields(searches), Some(PILOT_ROWS)).await?;
    let Some(pilot) = pilot else { return Ok(false) };
    let Counts { rows, inside, .. } = pilot.count(&segments).await?;
    let is_borne_out = |(in_pattern, inside): (Share, u64)| {
        ln_chance(in_pattern, in_pattern.plus(Share { inside, rows }), 1) <= most_ln_chance
    };
    Ok(in_patterns.into_iter().zip(inside).any(is_borne_out))
}

impl Search {
    /// The segment with each of the terms added.
    fn next_segments(&self) -> Vec<Vec<Term>> {
        self.terms
            .iter()
            .map(|term| [&self.segment[..], std::slice::from_ref(term)].concat())
            .collect()
    }

    /// Adds the term that sets the pattern's rows apart best, if any does. `background` has the counts
    /// of [`Self::next_segments`].
    fn narrow(
        &mut self,
        outcome: &Outcome,
        patterns: &[Pattern],
        background: &Counts,
        most_ln_chance: f64,
    ) {
        let inside = &background.inside;
        let pattern = &patterns[self.pattern];
        // Only a row that has a partner can change, so the missing rows are no part of its background.
        let is_missing = |other: &&Pattern| other.role == SOURCE && other.changed_field.is_none();
        let missing: Vec<_> = match pattern.changed_field {
            Some(_) => patterns.iter().filter(is_missing).collect(),
            None => Vec::new(),
        };
        let source_rows = outcome.total.rows[SOURCE];
        // Where they are most of the source, the error of an estimate could pass for a segment.
        let is_estimate =
            !background.has_all_rows || !missing.iter().all(|other| other.has_all_rows());
        if is_estimate
            && 2 * missing.iter().map(|other| other.finding.row_count).sum::<u64>() > source_rows
        {
            return self.terms.clear();
        }
        let without_missing = |rows: u64, segment: &[Term]| {
            let missing: f64 = missing.iter().map(|other| other.rows_in(segment)).sum();
            let sampled = background.rows as f64 / source_rows.max(1) as f64;
            rows.saturating_sub((missing * sampled).round() as u64)
        };
        let table_rows =
            without_missing(self.background_rows.unwrap_or(background.rows), &self.segment);
        let pattern_rows = pattern.rows.count(&self.segment);
        let mut passing = Vec::new();
        for (at, segment) in self.next_segments().iter().enumerate() {
            let in_pattern = Share { inside: pattern.rows.count(segment), rows: pattern_rows };
            let in_table = Share { inside: without_missing(inside[at], segment), rows: table_rows };
            let population = match background.has_all_rows {
                true => in_table,
                false => in_table.plus(in_pattern),
            };
            let chance = ln_chance(in_pattern, population, self.terms[at].chosen_values());
            if in_pattern.inside as f64 >= MIN_COVERAGE * pattern.rows.len() as f64
                && in_table.fraction() <= MAX_SHARE_RATIO * in_pattern.fraction()
                && chance <= most_ln_chance
            {
                passing.push((chance, at));
            }
        }
        // Of two terms that hold the same rows, as a date and its timestamp do, the shorter is named.
        let length = |at: usize| self.terms[at].shown(&outcome.comparison, pattern.role).len();
        let best = passing
            .into_iter()
            .min_by(|a, b| a.0.total_cmp(&b.0).then_with(|| length(a.1).cmp(&length(b.1))));
        match best {
            Some((_, best)) => {
                self.segment.push(self.terms.remove(best));
                self.background_rows = Some(inside[best]);
            }
            None => self.terms.clear(),
        }
    }
}

impl Pattern {
    fn has_all_rows(&self) -> bool {
        self.rows.len() as u64 == self.finding.row_count
    }

    /// About how many of all its rows meet every term.
    fn rows_in(&self, segment: &[Term]) -> f64 {
        let kept = Share { inside: self.rows.count(segment), rows: self.rows.len() as u64 };
        kept.fraction() * self.finding.row_count as f64
    }
}
