//! `reconcile_rules`: joins on the key, and tests a source column against a target column.
//!
//! A row with no partner fails every rule. NULL equals NULL, differs from any value, and is neither
//! less nor greater than anything.

use std::cmp::Ordering;

use concord_canon::{PerSide, Role, SOURCE, TARGET, Value};
use concord_error::{Result, error};
use concord_federation::Disclosure;
use futures::TryStreamExt;

use super::check::{Check, Checked, Entry};
use super::row::result_row;
use crate::account::Account;
use crate::bind::{Bound, Comparison, Coverage, Field, Fields, Partners, Shown, Use};
use crate::options::{FunctionName, RULES};
use crate::side::{PinnedSide, RowRequest, cells_of};
use crate::sort::records::{RowSorter, SortedRows, encode, next_pair};

const MAX_SAMPLE_KEYS: usize = 10;

pub struct RulesCheck;

result_row! {
    pub struct RuleDetails {
        rule: String,
        rows_checked: u64,
        rows_failed: u64,
        sample_keys: Shown,
    }
}

/// What a rule asks of the source's value, against the target's.
#[derive(Clone, Copy)]
enum Relation {
    Equal,
    Unequal,
    /// With `or_equal`, equal values hold too.
    Ordered {
        order: Ordering,
        or_equal: bool,
    },
}

/// Those of two characters come first, so that `<=` is not taken for `<`.
const OPERATORS: [(&str, Relation); 7] = [
    ("<>", Relation::Unequal),
    ("!=", Relation::Unequal),
    ("<=", Relation::Ordered { order: Ordering::Less, or_equal: true }),
    (">=", Relation::Ordered { order: Ordering::Greater, or_equal: true }),
    ("=", Relation::Equal),
    ("<", Relation::Ordered { order: Ordering::Less, or_equal: false }),
    (">", Relation::Ordered { order: Ordering::Greater, or_equal: false }),
];

/// A rule, and the rows that have failed it so far.
struct Test<'a> {
    text: &'a str,
    relation: Relation,
    failed: u64,
    sample_keys: Vec<Shown>,
}

impl Check for RulesCheck {
    type Details = RuleDetails;

    async fn run(bound: &Bound) -> Result<Checked<RuleDetails>> {
        bound.require_key(FunctionName::Rules.word())?;
        bound.require_values(FunctionName::Rules.word())?;
        let mut tests = Vec::new();
        let mut rule_fields = Vec::new();
        for text in bound.options.get(RULES) {
            let (relation, field) = parse(bound, text)?;
            rule_fields.push((text.as_str(), field));
            tests.push(Test { text, relation, failed: 0, sample_keys: Vec::new() });
        }
        if tests.is_empty() {
            return Err(error!(InvalidArgument, "reconcile_rules needs rules")
                .with_hint("Give rules => ['amount >= paid']."));
        }
        let comparison = bound.key_and_rules(rule_fields)?;
        let fields = &comparison.fields;
        let (mut sorted, coverage) = read(&comparison).await?;

        let first_rule = fields.len() - tests.len();
        let mut checked = 0;
        while let Some(pair) = next_pair(&mut sorted).await? {
            checked += 1;
            for (test, at) in tests.iter_mut().zip(first_rule..) {
                if let [Some(source), Some(target)] = &pair
                    && test.relation.holds(&fields[at], [&source.values[at], &target.values[at]])
                {
                    continue;
                }
                test.failed += 1;
                if test.sample_keys.len() < MAX_SAMPLE_KEYS {
                    let key =
                        |role| Some(fields.row_key(role, &pair[role].as_ref()?.values).shortened());
                    test.sample_keys.extend(Role::BOTH.into_iter().find_map(key));
                }
            }
        }
        let [source_rows, _] = coverage.rows.unwrap_or_default();
        let entry = |Test { text, failed, sample_keys, .. }| {
            let sample_keys = Shown::array(&sample_keys);
            Entry::new(
                Account::Rule { text: text.into(), checked, failed, source_rows },
                RuleDetails {
                    rule: text.into(),
                    rows_checked: checked,
                    rows_failed: failed,
                    sample_keys,
                },
            )
        };
        Ok(Checked::new(
            FunctionName::Rules.short(),
            tests.into_iter().map(entry).collect(),
            coverage,
        ))
    }
}

fn parse(bound: &Bound, text: &str) -> Result<(Relation, Field)> {
    let split = OPERATORS
        .iter()
        .find_map(|(operator, relation)| Some((*relation, text.split_once(operator)?)));
    let (relation, (left, right)) = split.ok_or_else(|| {
        error!(InvalidArgument, "rule \"{text}\" has no operator")
            .with_hint("Write a source column, one of = <> < <= > >=, and a target column.")
    })?;
    let pairs = &bound.columns.pairs;
    let column = |role: Role, name: &str| {
        let mapped = pairs.iter().find(|pair| role == SOURCE && pair.name == name);
        let found =
            mapped.map(|pair| pair.columns[SOURCE]).or(bound.sides[role].find_column(name)?);
        found.ok_or_else(|| bound.sides[role].no_column("rule column", name))
    };
    let columns = [column(SOURCE, left.trim())?, column(TARGET, right.trim())?];
    let pair = pairs.iter().position(|pair| pair.columns[SOURCE] == columns[SOURCE]);
    let partners = Partners { name: left.trim().into(), columns, ignored: false };
    let field = bound.field(&partners, pair, Use::Value)?;
    if matches!(relation, Relation::Ordered { .. }) {
        field
            .rule
            .require_order()
            .map_err(|error| error.within(format_args!("rule \"{text}\"")))?;
    }
    Ok((relation, field))
}

impl Relation {
    fn holds(self, field: &Field, values: PerSide<&Value<'_>>) -> bool {
        let is_equal = field.rule.accepts(values[SOURCE], values[TARGET]);
        match self {
            Self::Equal => is_equal,
            Self::Unequal => !is_equal,
            Self::Ordered { or_equal, .. } if is_equal => or_equal,
            Self::Ordered { order, .. } => {
                let [source, target] =
                    Role::BOTH.map(|role| field.rule.readings[role].read(values[role].clone()));
                source.compare(&target) == Some(order)
            }
        }
    }
}

/// Each side's rows in the order of the key.
async fn read(comparison: &Comparison) -> Result<(PerSide<SortedRows>, Coverage)> {
    let mut sides = comparison.pin().await?;
    comparison.cx.run.progress.begin("reading the rules' columns", 0);
    let [source, target] = sides.each_ref().map(|side| read_side(side, &comparison.fields));
    let ((source, source_rows), (target, target_rows)) = futures::try_join!(source, target)?;
    let snapshots = sides.iter().flat_map(PinnedSide::snapshots).collect();
    PinnedSide::finish(&comparison.cx, &mut sides).await?;
    Ok((
        [source, target],
        comparison.coverage(Some([source_rows, target_rows]), snapshots, Vec::new()),
    ))
}

/// A side's rows in the order of the key, and their number.
async fn read_side(side: &PinnedSide, fields: &Fields) -> Result<(SortedRows, u64)> {
    let role = side.side.role;
    let all = fields.positions();
    let mut sorter = RowSorter::new(side.parts[0].cx.memory());
    let mut rows = 0;
    for table in &side.parts {
        let readings = fields.readings(&table.part);
        let mut batches =
            table.rows(RowRequest::new(fields.columns(&all, role), Disclosure::Value));
        while let Some(batch) = batches.try_next().await? {
            let columns = cells_of(&batch)?;
            for row in 0..batch.num_rows() {
                let values = readings.iter().zip(&columns);
                let values: Vec<_> = values
                    .map(|(reading, cells)| (reading, cells.value(row, &reading.ty)))
                    .collect();
                let pairing = |at: usize, value: &Value<'_>| fields[at].rule.pairing(role, value);
                sorter.push(encode(0, 0, 0, &values, &all, fields.key.len(), pairing))?;
            }
            rows += batch.num_rows() as u64;
            table.cx.run.progress.advance(batch.num_rows() as u64);
        }
    }
    Ok((sorter.finish()?, rows))
}
