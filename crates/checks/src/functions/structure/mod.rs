//! `reconcile_structure`: whether a copy has the keys, indexes, constraints, defaults, sequences and
//! views of its original.
//!
//! Invariant: what a login may not see, or an engine does not show, is an error and never a pass.

mod capacity;
mod expression;
mod pairing;
pub mod schema;
mod sequence;
mod table;

use std::time::Duration;

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_connectors::structure::Definition;
use concord_error::{ErrorKind, Result};
use concord_federation::names;
use concord_report::Status;
use futures::stream::BoxStream;

use self::pairing::{Pairing, Tables};
use self::table::{Described, kind_of, read_both};
use super::check::{self, Check, Checked, Concluded, Entry, VerdictRow};
use super::matching::{self, Match, Matching};
use super::replication::DEFAULT_PATIENCE;
use super::row::result_row;
use super::{Table, all_at_once};
use crate::account::{Account, Fate, ObjectAccount, Verdict};
use crate::bind::{Bound, Coverage};
use crate::context::Call;
use crate::note::Note;
use crate::options::{CheckName, FunctionName, RECHECK};
use crate::replica::Replication;

/// How often a sequence that is behind is read again, while it may be catching up.
const MAX_LOOKS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(200);

pub struct ReconcileStructure;
pub struct StructureCheck;

result_row! {
    pub struct ObjectDetails {
        object: &'static str,
        name: String,
        source_value: Option<String>,
        target_value: Option<String>,
    }
}

type Row = VerdictRow<ObjectDetails>;

impl Table for ReconcileStructure {
    type Row = Row;

    fn rows(call: Call) -> BoxStream<'static, Result<Row>> {
        all_at_once(async move {
            let matching = match matching::is_of_many_tables(&call) {
                true => Matching::find(&call).await?,
                false => match Bound::from_call(&call).await {
                    Ok(bound) => return rows_of_table(&bound).await,
                    // The two names may be those of schemas.
                    Err(no_table) if no_table.kind == ErrorKind::UndefinedTable => {
                        Matching::find(&call).await.map_err(|_| no_table)?
                    }
                    Err(error) => return Err(error),
                },
            };
            let mut rows = Vec::new();
            for found in matching.matches.iter().chain(&matching.ignored) {
                rows.extend(rows_of_match(&call, found).await?);
            }
            for found in schema::compare(&call, &matching.schemas, &matching.views).await? {
                let labels = found.labels.each_ref().map(Option::as_deref);
                rows.push(row(&call, labels, found.account, found.details));
            }
            Ok(rows)
        })
    }
}

fn row(
    call: &Call,
    labels: PerSide<Option<&str>>,
    account: Account,
    details: Option<ObjectDetails>,
) -> Row {
    let verdict = Verdict::new(account, Vec::new(), &call.options);
    VerdictRow::new(CheckName::Structure.word(), labels, &verdict, details)
}

async fn rows_of_match(call: &Call, found: &Match) -> Result<Vec<Row>> {
    let account = match found.unchecked() {
        Some(account) => account,
        None => match found.bind(&call.cx, &call.options, FunctionName::Structure).await {
            Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
            Err(error) => Account::InvalidPair(error),
            Ok(bound) => return rows_of_table(&bound).await,
        },
    };
    Ok(vec![row(call, found.labels(), account, None)])
}

/// A table whose structure cannot be read has one row, with that error.
async fn rows_of_table(bound: &Bound) -> Result<Vec<Row>> {
    let verdicts = match check::run::<StructureCheck>(bound).await {
        Ok(Concluded { verdicts, .. }) => verdicts,
        Err(error) if error.kind == ErrorKind::Canceled => return Err(error),
        Err(error) => {
            vec![(Verdict::new(Account::Failed(error), Vec::new(), &bound.options), None)]
        }
    };
    let name = CheckName::Structure.word();
    let row = |(verdict, details)| VerdictRow::new(name, bound.labels(), &verdict, details);
    Ok(verdicts.into_iter().map(row).collect())
}

impl Check for StructureCheck {
    type Details = Option<ObjectDetails>;

    async fn run(bound: &Bound) -> Result<Checked<Self::Details>> {
        bound.require_no_hidden_columns()?;
        let mut entries = match bound.cx.skips_read(|| "the catalogs are read".into()) {
            true => Vec::new(),
            false => settled_entries(bound).await?,
        };
        if entries.is_empty() {
            entries.push(Entry::new(Account::NoObjects, None));
        }
        Ok(Checked::new(CheckName::Structure.word(), entries, Coverage::without_reading(None)))
    }
}

/// A sequence that is behind is read again for as long as it moves, or a link could move it.
async fn settled_entries(bound: &Bound) -> Result<Vec<Entry<Option<ObjectDetails>>>> {
    let mut tables = [Described::new(bound, SOURCE)?, Described::new(bound, TARGET)?];
    if tables.iter().any(|table| table.info.entry.is_view) {
        tables = tables.map(|table| Described::without_columns(&table.source, &table.info));
    }
    read_both(&mut tables, bound).await?;
    let mut entries = compare(bound, &tables).await?;
    let is_behind = |entry: &Entry<_>| {
        matches!(&entry.account, Account::Object(ObjectAccount { fate: Fate::Behind(_), .. }))
    };
    if !entries.iter().any(is_behind) {
        return Ok(entries);
    }
    let replica = match Replication::find(&bound.sides).await {
        Ok(Replication::Whole(replica)) if replica.moves_sequences() => Some(replica),
        // The sequence is behind whether or not the link can be seen.
        _ => None,
    };
    let patience = bound.options.get(RECHECK).unwrap_or(DEFAULT_PATIENCE);
    for _ in 0..MAX_LOOKS {
        let has_caught_up = match &replica {
            Some(replica) => {
                tokio::time::sleep(PAUSE).await;
                replica.catch_up(patience).await?.is_ok()
            }
            None => false,
        };
        let before = tables[TARGET].structure.objects.clone();
        tables[TARGET].read().await.map_err(|error| bound.sides[TARGET].in_error(error))?;
        if tables[TARGET].structure.objects != before {
            entries = compare(bound, &tables).await?;
        } else if !has_caught_up {
            break;
        }
        if !entries.iter().any(is_behind) {
            break;
        }
    }
    Ok(entries)
}

async fn compare(
    bound: &Bound,
    tables: &PerSide<Described>,
) -> Result<Vec<Entry<Option<ObjectDetails>>>> {
    let [source, target] = tables;
    let saved = bound.cx.resolver.pairs();
    let renamed = matching::renaming(&bound.options)?;
    let target_name = |name: &str| {
        let table_of = |side: &str| names::split(side).pop().unwrap_or_default();
        let is_of_source =
            |side: &str| names::split(side)[0].eq_ignore_ascii_case(source.source.name());
        let is_of_target =
            |side: &str| names::split(side)[0].eq_ignore_ascii_case(target.source.name());
        let pair = saved.iter().find(|pair| {
            is_of_source(&pair.source)
                && is_of_target(&pair.target)
                && table_of(&pair.source) == name
        });
        pair.map_or_else(|| renamed(name), |pair| table_of(&pair.target))
    };
    let pairings = Tables { source, target, target_name: &target_name }.pair_up();
    let mut entries = Vec::new();
    for Pairing { objects, mut fate } in pairings {
        if let [Some(original), Some(copy)] = objects
            && let (Definition::Sequence(wanted), Definition::Sequence(counter)) =
                (&original.definition, &copy.definition)
        {
            let may_show =
                source.may_show_values(&original.name) && target.may_show_values(&copy.name);
            let by_rows =
                sequence::against_rows(target, &copy.name, [wanted, counter], may_show).await;
            let by_rows = by_rows.map_err(|error| bound.sides[TARGET].in_error(error))?;
            let both = [by_rows, sequence::against_source([wanted, counter], may_show)];
            // A fault that is certain says more than a doubt.
            let with = |status| both.iter().find(|fate| fate.status() == status).cloned();
            fate = with(Status::Fail).or(with(Status::Error)).unwrap_or(fate);
        }
        let first = Role::BOTH.into_iter().find_map(|role| Some((&tables[role], objects[role]?)));
        let Some((table, object)) = first else { continue };
        let [source_value, target_value] =
            Role::BOTH.map(|role| Some(tables[role].value(objects[role]?)));
        let name = if object.name.is_empty() { table.value(object) } else { object.name.clone() };
        let details = ObjectDetails { object: kind_of(object), name, source_value, target_value };
        entries.push(entry(ObjectAccount { subject: table.subject(object), fate }, details));
    }
    for (account, details) in capacity::shortfalls(bound, tables)? {
        entries.push(entry(account, details));
    }
    Ok(entries)
}

fn entry(account: ObjectAccount, details: ObjectDetails) -> Entry<Option<ObjectDetails>> {
    let note = match account.fate {
        Fate::Added => Some(Note::OnlyTargetHas(account.subject.clone())),
        Fate::Declared => Some(Note::NotEnforced),
        Fate::Exists => Some(Note::SqlNotCompared),
        _ => None,
    };
    Entry { notes: Vec::from_iter(note), ..Entry::new(Account::Object(account), Some(details)) }
}
