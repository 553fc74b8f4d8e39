//! An account in words.

use concord_canon::{SOURCE, TARGET};
use concord_report::{RowAccount, Status};

use super::{Account, BucketCounts, ColumnClass, Terms, Verdict};
use crate::note::Note;
use crate::stats::FigurePair;
use crate::text::{counted, grouped};

const MAX_NAMED_FAILURES: usize = 5;

impl Account {
    pub fn summary(&self) -> String {
        match self {
            Self::Rows(rows, buckets, terms) => of_rows(rows, terms) + &of_buckets(buckets),
            Self::RowCount { rows: [source, target], apart: apart @ 1.., .. }
                if source == target =>
            {
                format!(
                    "Both sides have {}, but are {} apart without those that are set aside.",
                    counted(*source, "row"),
                    grouped(apart)
                )
            }
            Self::RowCount { rows: [source, target], .. } if source == target => {
                format!("Both sides have {}.", counted(*source, "row"))
            }
            Self::RowCount { rows: [source, target], .. } => {
                format!(
                    "The source has {} and the target {}.",
                    counted(*source, "row"),
                    grouped(target)
                )
            }
            Self::Rule { text, checked, failed: 0, .. } => {
                format!("{text} holds in all {}.", counted(*checked, "row"))
            }
            Self::Rule { text, checked, failed, .. } => {
                format!("{text} fails in {} of {}.", grouped(failed), counted(*checked, "row"))
            }
            Self::Figure { subject, figures } => of_figures(subject, figures),
            Self::WithheldFigure => "It needs values, which egress = 'hashes' refuses.".into(),
            Self::ColumnValues { name, class } => match class {
                ColumnClass::Equal => format!("{name} holds the same values."),
                ColumnClass::Tolerated => format!("{name} matches under the options in force."),
                ColumnClass::Different => format!("{name} differs."),
                ColumnClass::DifferentRowCounts => {
                    format!("{name} differs, as the number of rows does.")
                }
                ColumnClass::Unsettled => {
                    format!(
                        "{name} may differ: egress = 'hashes' kept its rule from being applied."
                    )
                }
            },
            Self::ColumnTypes { name, types: [source, target], are_alike } => {
                let verb = if *are_alike { "matches" } else { "does not match" };
                format!("{name}: {source} {verb} {target}.")
            }
            Self::LoneColumn { name, lacking } => format!("{name} is not in the {lacking}."),
            Self::LoneTable { name, lacking } => format!("The {lacking} has no table for {name}."),
            Self::Object(object) => object.summary(),
            Self::NoObjects => {
                "Neither side has a key, an index, a constraint or a default.".into()
            }
            Self::Replicated { link, position } => {
                format!("It is replicated: {link} is running, and has applied position {position}.")
            }
            Self::BrokenLink(problem) => {
                let mut sentence = format!("{problem}.");
                if let Some(first) = sentence.get_mut(..1) {
                    first.make_ascii_uppercase();
                }
                sentence
            }
            Self::NotReplicated => {
                "The target does not replicate from the source by a link that Concord can see."
                    .into()
            }
            Self::IgnoredTable => "It is left out by ignore_tables.".into(),
            Self::DisabledPair(name) => format!("Pair \"{name}\" is disabled."),
            Self::InvalidPair(error) | Self::Failed(error) => error.message.clone(),
            Self::Parts { noun, parts } => of_parts(noun, parts),
        }
    }

    /// The notes that follow from the account alone.
    pub(super) fn notes(&self) -> Vec<Note> {
        match self {
            Self::RowCount { rows, apart, doubt: 0 }
                if *apart != rows[SOURCE].abs_diff(rows[TARGET]) =>
            {
                vec![Note::ExcusedRowsNotCounted]
            }
            Self::InvalidPair(error) | Self::Failed(error) => {
                error.detail.iter().chain(&error.hint).cloned().map(Note::OfError).collect()
            }
            Self::Parts { parts, .. } => notes_of_parts(parts),
            _ => Vec::new(),
        }
    }
}

fn of_rows(rows: &RowAccount, terms: &Terms) -> String {
    let source_rows = rows.rows[SOURCE];
    let classes = [
        (rows.tolerated, format!("tolerated ({})", terms.tolerances.join(", "))),
        (rows.accepted, "accepted".into()),
        (rows.in_flight, "in flight".into()),
        (rows.unsettled, "unsettled".into()),
    ];
    let set_aside = classes.iter().filter(|(count, _)| *count > 0);
    let set_aside: Vec<_> =
        set_aside.map(|(count, class)| format!(" {} {class}.", counted(*count, "row"))).collect();
    let compared = counted(source_rows, "row");
    let lead = match rows.differences() {
        0 if !set_aside.is_empty() => {
            format!("No row is missing, extra or changed, of {}.", grouped(source_rows))
        }
        0 if terms.is_one_table => format!("Both sides are one table, of {compared}."),
        0 if terms.prove_identical(rows) => format!("Both sides hold the same {compared}."),
        0 => format!("No difference in {compared}, as far as they were compared."),
        _ => format!(
            "{} missing, {} extra and {} changed, of {}.",
            counted(rows.missing, "row"),
            grouped(rows.extra),
            grouped(rows.changed),
            grouped(source_rows),
        ),
    };
    lead + &set_aside.concat()
}

/// Nothing, where all are clean.
fn of_buckets(buckets: &BucketCounts) -> String {
    if buckets.presence_drift + buckets.content_drift == 0 {
        return String::new();
    }
    format!(
        " {}% of buckets are identical; {} {} presence drift, {} content drift.",
        buckets.percent_clean(),
        grouped(buckets.presence_drift),
        if buckets.presence_drift == 1 { "has" } else { "have" },
        grouped(buckets.content_drift),
    )
}

fn of_figures(subject: &str, figures: &FigurePair) -> String {
    let [source, target] = &figures.shown;
    let on_each_side =
        format!("The {subject} is {source} in the source and {target} in the target");
    match figures.distance {
        _ if figures.are_equal() => format!("The {subject} is {source} on both sides."),
        Some(_) => format!("{on_each_side}: {} apart.", figures.shown_distance()),
        None => format!("{on_each_side}."),
    }
}

fn of_parts(noun: &str, parts: &[Verdict]) -> String {
    if let [only @ Verdict { account: Account::NoObjects, .. }] = parts {
        return only.summary().into();
    }
    let bad: Vec<_> = parts.iter().filter(|part| part.is_bad()).collect();
    let checked = parts.iter().filter(|part| part.status() != Status::Skipped).count() as u64;
    let mut summary = match bad.len() {
        0 if checked == 1 => format!("The one {noun} matches."),
        0 => format!("All {} match.", counted(checked, noun)),
        1 => format!("1 of {} differs:", counted(checked, noun)),
        count => format!("{count} of {} differ:", counted(checked, noun)),
    };
    // Each object that is lost has to be made again, so all are named.
    let are_objects = parts.iter().any(|part| matches!(part.account, Account::Object(_)));
    let named = if are_objects { bad.len() } else { MAX_NAMED_FAILURES };
    summary.extend(bad.iter().take(named).map(|part| format!(" {}", part.summary())));
    summary.extend((bad.len() > named).then_some(" …"));
    summary
}

/// Each note once. One on a column's types gets that column's name.
fn notes_of_parts(parts: &[Verdict]) -> Vec<Note> {
    let mut notes = Vec::new();
    for part in parts {
        for note in part.notes.iter().cloned() {
            let note = match &part.account {
                Account::ColumnTypes { name, .. } => {
                    Note::About(vec![name.clone()], Box::new(note))
                }
                _ => note,
            };
            if !notes.iter_mut().any(|known| join(known, &note)) {
                notes.push(note);
            }
        }
    }
    notes
}

/// Makes one note of two that say the same of different columns, if the content check does so too.
/// A report then has it once. Gives whether `known` now says all that `note` does.
fn join(known: &mut Note, note: &Note) -> bool {
    let (names, more) = match (known, note) {
        (Note::OnlyInTarget(names), Note::OnlyInTarget(more)) => (names, more),
        (Note::About(names, said), Note::About(more, also))
            if **said == **also && matches!(**said, Note::Rule(_)) =>
        {
            (names, more)
        }
        (known, _) => return *known == *note,
    };
    for name in more {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    true
}
