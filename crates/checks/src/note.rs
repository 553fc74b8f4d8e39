//! What a check tells its user beside the verdict. A note is data until it is printed.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};
use concord_canon::{Form, Narrowing, Role, RuleNote};
use concord_connectors::writes::WriteBarrier;

use crate::options::OptionName;
use crate::text::{counted, grouped, quoted_list};

const MINUTE: &str = "%Y-%m-%d %H:%M UTC";

#[derive(Debug, Clone, PartialEq)]
pub enum Note {
    // On what was compared.
    /// What a source or a file's reader says of a table.
    Warning {
        table: String,
        warning: String,
    },
    Shards(Role, Vec<String>),
    OneTable,
    /// Those of two text files, which were taken for headers and could as well be data.
    FirstLinesDiffer,
    /// A saved pair that a check of many tables found, with its options as SQL.
    Pair {
        name: String,
        options: String,
    },
    KeyFromIndex {
        role: Role,
        index: String,
    },
    InferredKey(Vec<String>),
    /// Under this option a key could change the verdict.
    KeyNotInferred(OptionName),
    /// The error that ended the search for a key.
    KeySearchFailed(String),
    /// Columns of two text files, and the type that both were found to hold.
    GuessedType(Vec<String>, Form),
    /// Columns of two JSON files in which some strings look like the other values.
    MixedJson(Vec<String>),
    /// The bounds are as they may be shown.
    Window {
        column: String,
        from: Option<String>,
        to: Option<String>,
        is_past_the_source: bool,
    },
    Rule(RuleNote),
    Narrowing(Narrowing),
    /// A note that holds for these columns or rules only.
    About(Vec<String>, Box<Note>),
    OnlyInSource(Vec<String>),
    OnlyInTarget(Vec<String>),
    /// The option's SQL is a whole query.
    FilterDoesNotApply(OptionName),

    // On how it was read.
    Streamed {
        role: Role,
        table: String,
        work: Work,
        obstacle: Obstacle,
    },
    /// More than a tenth of the rows of these sides sent values. Each purpose has its percentage.
    ValuesLeft {
        sides: Vec<Role>,
        purposes: Vec<(Fetch, u64)>,
    },
    Cluster {
        tasks: usize,
        kept: Vec<(Role, String, StaysHere)>,
    },
    NoSnapshot(Role),
    /// The longest, of those that outlasted the limit on a snapshot's age.
    LongSnapshot(Role, Duration),
    Audited {
        rows: u64,
    },
    TooManyToLookUpAgain,
    /// Unsettled rows that never stood still.
    Restless {
        rows: u64,
    },
    /// Unsettled rows that left the source, and were never seen in the target.
    Vanished {
        rows: u64,
    },
    /// Unsettled rows with no key, which changed or went before the target was seen to hold them.
    Untraced {
        rows: u64,
    },
    Link(LinkProblem),
    /// Why it is not known whether the target replicates from the source.
    LinkUnknown(String),
    ComparedRowByRow,
    /// `rows` of `all_rows` were not hashed again. The oldest were hashed at `since`.
    Incremental {
        rows: u64,
        all_rows: u64,
        since: DateTime<Utc>,
    },
    NotIncremental(NotIncremental),
    Resumed {
        rows: u64,
        since: DateTime<Utc>,
        /// The sides on which a change since then shows only if it alters a count.
        counted_only: Vec<Role>,
    },
    /// An earlier run had finished some ranges, but these sides have no signal of changes.
    StartedAnew(Vec<Role>),
    ColumnsAdded(Role, Vec<String>),

    // On what the result means.
    NoKey,
    NoKeyForColumns,
    KeyNotUnique,
    RowsInDoubt,
    UnusedAccepts {
        rows: u64,
    },
    /// Rows of an accept list that name other tables.
    ForeignAccepts {
        rows: u64,
        example: String,
    },
    ExcusedRowsNotCounted,
    FindingsOfFirst {
        rows: usize,
    },
    /// The error that ended the search for segments and habits.
    FindingsIncomplete(String),
    CutAtMaxDiffs {
        max_diffs: u64,
        rows: u64,
    },
    InsertsLeaveOut(Vec<String>),
    /// A harmless object, such as an index.
    OnlyTargetHas(String),
    NotEnforced,
    WriteBarrier(WriteBarrier),
    SqlNotCompared,
    /// The target has no such table where it was looked for, but has this one.
    InAnotherSchema(String),
    /// The detail or the hint of an error.
    OfError(String),
}

/// What keeps a link from bringing a table up to date. The first kinds say most.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkProblem {
    /// `state` is such as "is disabled".
    Stopped {
        link: String,
        state: String,
    },
    Gap {
        link: String,
        gap: String,
    },
    Behind {
        link: String,
        goal: String,
        waited: Duration,
    },
    OtherSource {
        link: String,
    },
    OneTable,
}

/// What a source would have done with its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Hashing,
    Measuring,
}

/// What values were fetched for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fetch {
    Hashing,
    /// These columns, in which digests cannot prove a difference.
    Undecided(Vec<String>),
    DifferingRows,
    DifferingBuckets,
    Audit,
}

/// Why a part's source cannot do that work.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// In the words of its self-test.
    Untrusted(String),
    /// It hashed some of the table's rows wrongly: in this column, where that is known.
    WrongOnRows(Option<String>),
    EngineCannotHash,
    NoOneSource,
    Window,
    FailedRow,
    Column(String, Form),
    Groups,
    Statistic(Vec<String>),
}

/// Why an incremental check hashed every row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NotIncremental {
    NoSignal(Role, String),
    GroupsOrAudit,
    Window,
    NothingKnown { is_on_disk: bool },
}

/// Why a part is not given to the cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StaysHere {
    Grouped,
    Indivisible,
    Volatile,
    SecretInPath,
    /// With what the executor said.
    Unreadable(String),
    Window,
    Snapshot,
    NoConnection,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows_of = |rows: &u64| counted(*rows, "row");
        f.write_str(&match self {
            Self::Warning { table, warning } => format!("{table}: {warning}"),
            Self::Shards(role, shards) => {
                let count = counted(shards.len() as u64, "shard");
                format!("the {role} is {count}: {}", shards.join(", "))
            }
            Self::FirstLinesDiffer => {
                "the first lines differ; if they are data and not headers, give header_row => 0".into()
            }
            Self::OneTable => "both sides are the same table".into(),
            Self::Pair { name, options } if options.is_empty() => format!("checked as the pair \"{name}\""),
            Self::Pair { name, options } => format!("checked as the pair \"{name}\", with {options}"),
            Self::KeyFromIndex { role, index } => {
                format!("the key is the {role}'s unique index \"{index}\"")
            }
            Self::InferredKey(columns) => {
                let verb = if columns.len() == 1 { "is" } else { "together are" };
                format!("the key is inferred: {} {verb} unique on both sides", quoted_list(columns))
            }
            Self::KeyNotInferred(option) => {
                format!("no key is inferred with {option}, since a key could change the verdict; give key")
            }
            Self::KeySearchFailed(error) => format!("no key could be inferred: {error}"),
            Self::GuessedType(columns, form) => {
                format!("{}: compared as {form}, which is what both sides hold", columns.join(", "))
            }
            Self::MixedJson(columns) => format!(
                "{}: compared as json, in which a string equals no number, boolean or document; \
                 compare_as gives both sides one type",
                columns.join(", ")
            ),
            Self::Window { column, from, to, is_past_the_source } => {
                let from = from.as_ref().map_or("from the start".into(), |at| format!("after {at}"));
                let to = to.as_ref().map_or(String::new(), |at| format!(" up to {at}"));
                let warning = match is_past_the_source {
                    true => "; the source's largest value is behind the watermark, so new rows may be too",
                    false => "",
                };
                format!("window on {column} {from}{to}; deletes behind the window are not seen{warning}")
            }
            Self::Rule(note) => note.to_string(),
            Self::Narrowing(note) => note.to_string(),
            Self::About(names, note) => format!("{}: {note}", names.join(", ")),
            Self::OnlyInSource(columns) => format!(
                "not compared, being in the source only: {}; name them in mapping or ignore_columns",
                quoted_list(columns)
            ),
            Self::OnlyInTarget(columns) => {
                format!("not compared, being in the target only: {}", quoted_list(columns))
            }
            Self::FilterDoesNotApply(option) => {
                format!("{option} is a whole query, so the filter and the window do not apply to it")
            }
            Self::Streamed { role, table, work, obstacle } => {
                let done = if *work == Work::Hashing { "hashed" } else { "measured" };
                format!("the {role}, {table}, is {done} locally, because {obstacle}")
            }
            Self::ValuesLeft { sides, purposes } => {
                let sides: Vec<_> = sides.iter().map(|role| format!("the {role}")).collect();
                let purposes: Vec<_> =
                    purposes.iter().map(|(purpose, percent)| purpose.describe(*percent)).collect();
                format!("values left {}: {}", sides.join(" and "), purposes.join(", and "))
            }
            Self::Cluster { tasks, kept } => {
                let count = counted(*tasks as u64, "task");
                let sent = (*tasks > 0).then(|| format!("the cluster ran the scan as {count}"));
                let kept = kept.iter().map(|(role, table, why)| {
                    format!("the {role}, {table}, {why}, so the coordinator read it")
                });
                sent.into_iter().chain(kept).collect::<Vec<_>>().join("; ")
            }
            Self::NoSnapshot(role) => format!(
                "the {role} has no snapshot, so rows written during the check may show as differences"
            ),
            Self::LongSnapshot(role, age) => format!(
                "a snapshot of the {role} was held for {}, since that read could not be cut smaller",
                humantime::format_duration(Duration::from_secs(age.as_secs().max(1)))
            ),
            Self::Audited { rows } => {
                format!("audit: {} compared again from raw values, with the same result", rows_of(rows))
            }
            Self::TooManyToLookUpAgain => "too many rows differ for each to be looked up again".into(),
            Self::Restless { rows } => format!(
                "{} kept changing on both sides, and the target was never seen to hold what the source had held",
                rows_of(rows)
            ),
            Self::Vanished { rows } => format!(
                "{} left the source or its filter without ever being seen in the target",
                rows_of(rows)
            ),
            Self::Untraced { rows } => format!(
                "{} changed or went during the check, and without a key cannot be followed",
                rows_of(rows)
            ),
            Self::Link(problem) => problem.to_string(),
            Self::LinkUnknown(reason) => format!("recheck went by time, and not by a replica's position: {reason}"),
            Self::OnlyTargetHas(subject) => format!("only the target has the {subject}"),
            Self::NotEnforced => "the target's engine records keys, but does not enforce them".into(),
            Self::WriteBarrier(WriteBarrier { fault, remedy, .. }) => {
                format!("the target {fault} until you {remedy}")
            }
            Self::SqlNotCompared => "across engines, an expression is only required to exist".into(),
            Self::InAnotherSchema(table) => format!("the target has it in another schema, as {table}"),
            Self::ComparedRowByRow => {
                "the hashes could not settle it, so the column was compared row by row".into()
            }
            Self::Incremental { rows, all_rows, since } => format!(
                "incremental: {} of {} had not changed, and were last hashed at {} or later",
                grouped(rows),
                rows_of(all_rows),
                since.format(MINUTE)
            ),
            Self::NotIncremental(why) => format!("incremental: every row was hashed, because {why}"),
            Self::Resumed { rows, since, counted_only } => {
                let sides: Vec<_> = counted_only.iter().map(|role| format!("the {role}")).collect();
                let then = match sides.is_empty() {
                    true => "they have not changed since".to_owned(),
                    false => format!("an update of them in {} since then is not seen", sides.join(" or ")),
                };
                format!("resumed: an earlier run found {} equal, from {} on; {then}", rows_of(rows), since.format(MINUTE))
            }
            Self::StartedAnew(roles) => {
                let sides: Vec<_> = roles.iter().map(|role| format!("the {role}")).collect();
                format!(
                    "the rows that an earlier run had finished were hashed again, since {} cannot show whether they were updated",
                    sides.join(" and ")
                )
            }
            Self::ColumnsAdded(role, columns) => {
                format!("not compared, being added to the {role} during the check: {}", quoted_list(columns))
            }
            Self::NoKey => "there is no key, so a changed row counts as one missing and one extra".into(),
            Self::NoKeyForColumns => "there is no key, so values that have changed rows do not show".into(),
            Self::KeyNotUnique => {
                "no index makes the key unique, so values that have changed rows under one key do not show".into()
            }
            Self::RowsInDoubt => {
                "egress = 'hashes' kept the rules that need values from being applied to the unsettled rows".into()
            }
            Self::UnusedAccepts { rows } => format!("{} of accept matched no difference", rows_of(rows)),
            Self::ForeignAccepts { rows, example } => {
                format!("accept has {} for other tables, such as {example}", rows_of(rows))
            }
            Self::ExcusedRowsNotCounted => {
                "rows that are accepted, in flight or found outside the window do not count as a difference".into()
            }
            Self::FindingsOfFirst { rows } => {
                format!("the findings are of the first {} differing rows", grouped(rows))
            }
            Self::FindingsIncomplete(error) => {
                format!("the findings may not say where the differences lie: {error}")
            }
            Self::CutAtMaxDiffs { max_diffs, rows } => format!(
                "max_diffs cut the result at {}; there are {} in all",
                grouped(max_diffs),
                counted(*rows, "differing row")
            ),
            Self::InsertsLeaveOut(columns) => format!(
                "an inserted row gets the default in the columns that are not compared: {}",
                quoted_list(columns)
            ),
            Self::OfError(text) => text.clone(),
        })
    }
}

impl Fetch {
    fn describe(&self, percent: u64) -> String {
        let rows = format!("{percent}% of the rows");
        match self {
            Self::Hashing => "all the rows that are hashed locally".into(),
            Self::Undecided(columns) => format!(
                "{} of {rows}, because hashes cannot tell a difference there from another spelling or one within a tolerance",
                quoted_list(columns)
            ),
            Self::DifferingRows => format!("{rows}, because their hashes differ"),
            Self::DifferingBuckets => {
                format!("{rows}, because their buckets have too many differing rows to list")
            }
            Self::Audit => format!("{rows}, for the audit"),
        }
    }
}

impl fmt::Display for LinkProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped { link, state } => {
                write!(f, "replication is paused or stopped: {link} {state}")
            }
            Self::Gap { link, gap } => {
                write!(f, "{link} does not replicate the table whole: {gap}")
            }
            Self::Behind { link, goal, waited } => {
                let waited = humantime::format_duration(*waited);
                write!(
                    f,
                    "{link} is behind: it did not reach the source's position {goal} in {waited}"
                )
            }
            Self::OtherSource { link } => {
                write!(f, "{link} follows another server than the source")
            }
            Self::OneTable => f.write_str("the target is the source itself, and no copy of it"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Untrusted(reason) => f.write_str(reason),
            Self::WrongOnRows(None) => f.write_str("its source hashed sample rows wrongly"),
            Self::WrongOnRows(Some(name)) => {
                write!(f, "its source hashed column \"{name}\" of sample rows wrongly")
            }
            Self::EngineCannotHash => f.write_str("its engine cannot hash"),
            Self::NoOneSource => f.write_str("no one source can run it"),
            Self::Window => f.write_str("its source cannot compare the window's column"),
            Self::FailedRow => f.write_str("its source failed to hash a row"),
            Self::Column(name, form) => {
                write!(f, "its source cannot render column \"{name}\" as a {form}")
            }
            Self::Groups => f.write_str("its source cannot group it exactly"),
            Self::Statistic(columns) => {
                write!(f, "its source cannot measure {} by our rules", quoted_list(columns))
            }
        }
    }
}

impl fmt::Display for NotIncremental {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSignal(role, table) => {
                write!(f, "the {role}, {table}, has no sure sign of which rows have changed")
            }
            Self::GroupsOrAudit => f.write_str("group_by and audit_rows need all of them"),
            Self::Window => f.write_str("the check has a window"),
            Self::NothingKnown { is_on_disk: true } => {
                f.write_str("too few are known to be as an earlier run found them")
            }
            Self::NothingKnown { is_on_disk: false } => f.write_str(
                "too few are known to be as an earlier run found them; without --state, no run outlasts the process",
            ),
        }
    }
}

impl fmt::Display for StaysHere {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Grouped => "is grouped",
            Self::Indivisible => "cannot be read in pieces",
            Self::Volatile => "has a filter or a mapping that may give another value each time",
            Self::SecretInPath => "has a secret in its path",
            Self::Unreadable(reason) => {
                return write!(f, "could not be read by an executor ({reason})");
            }
            Self::Window => "has a window that its source cannot apply",
            Self::Snapshot => "cannot share its snapshot",
            Self::NoConnection => "has no connection to spare within max_connections",
        })
    }
}
