//! Decides for each part whether its source does the work, or Concord does it from the values.

use concord_canon::{Layout, PerSide, Reading, Role, Step};
use concord_dialects::native;
use concord_error::{Error, Result, error};
use concord_federation::{Abilities, Disclosure};

use super::pushdown::{StatisticSql, row_text};
use super::scheme::HashMethod;
use super::{FieldSet, Scheme, Statistic, group_outputs, proof};
use crate::bind::{Comparison, Field};
use crate::note::{Note, Obstacle, Work};
use crate::options::{STRATEGY, Strategy};
use crate::side::Part;

/// Below this, MD5 is cheap, and keeps a row in one bucket under every strategy.
const MIN_ROWS_FOR_FAST_KEY_IDS: u64 = 250_000;

/// Where the work on each part is done.
#[derive(Clone, Default)]
pub struct Placement {
    /// By side and part.
    places: PerSide<Vec<Place>>,
    /// On the parts of a server that are streamed after all.
    pub notes: Vec<Note>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// Without `may_hash`, the source is asked only for counts and sums.
    Pushdown {
        may_hash: bool,
    },
    Streaming,
}

/// A part, by its side and its label.
pub type PartName = (Role, String);

impl Placement {
    /// For a content check. `failed` lists the parts whose source has failed to hash a row.
    pub async fn for_hashing(comparison: &Comparison, failed: &[PartName]) -> Result<Self> {
        let mut placement = Self::default();
        let is_streamed = comparison.options.get(STRATEGY) == Some(Strategy::Stream);
        for part in comparison.parts() {
            let obstacle = match is_streamed {
                true => None,
                false => hashing_obstacle(comparison, part, failed).await?,
            };
            if is_streamed || obstacle.is_some() {
                placement.allow_streaming(comparison, part, Work::Hashing, obstacle)?;
                placement.places[part.role].push(Place::Streaming);
            } else {
                placement.places[part.role].push(Place::Pushdown { may_hash: true });
            }
        }
        Ok(placement)
    }

    /// For figures. A source gives those that it can, and the rest are worked out here. Also says
    /// for each statistic whether equal values are sure to give equal figures.
    pub async fn for_statistics(
        comparison: &Comparison,
        statistics: &[Statistic],
    ) -> Result<(Self, Vec<bool>)> {
        let mut placement = Self::default();
        let mut is_exact = vec![true; statistics.len()];
        let is_streamed = comparison.options.get(STRATEGY) == Some(Strategy::Stream);
        let is_plain =
            |statistic: &Statistic| matches!(statistic, Statistic::Rows | Statistic::Sum(_));
        let needs_hashing =
            !statistics.iter().all(is_plain) || !comparison.fields.groups.is_empty();
        for part in comparison.parts() {
            if is_streamed {
                placement.allow_streaming(comparison, part, Work::Measuring, None)?;
                placement.places[part.role].push(Place::Streaming);
                continue;
            }
            let mut distrust = if needs_hashing { distrust(comparison, part).await? } else { None };
            if needs_hashing && distrust.is_none() {
                distrust = proof::find_fault(comparison, part).await?;
            }
            let may_hash = needs_hashing && distrust.is_none();
            let sql = StatisticSql::new(comparison, part, may_hash);
            let mut first_local = None;
            for (statistic, is_exact) in statistics.iter().zip(&mut is_exact) {
                match sql.as_ref().and_then(|sql| sql.statistic(statistic)) {
                    Some(pushed) => *is_exact &= pushed.is_exact,
                    None => first_local = first_local.or(Some(statistic)),
                }
            }
            if let Some(statistic) = first_local {
                let names = comparison.fields.names(statistic.fields());
                let obstacle = distrust.unwrap_or(Obstacle::Statistic(names));
                placement.allow_streaming(comparison, part, Work::Measuring, Some(obstacle))?;
            }
            let place = if sql.is_some() { Place::Pushdown { may_hash } } else { Place::Streaming };
            placement.places[part.role].push(place);
        }
        Ok((placement, is_exact))
    }

    /// Lets a part's values be read for work that its source will not do, or refuses.
    fn allow_streaming(
        &mut self,
        comparison: &Comparison,
        part: &Part,
        work: Work,
        obstacle: Option<Obstacle>,
    ) -> Result<()> {
        if !part.is_on_a_server() {
            return Ok(());
        }
        let side = &comparison.sides[part.role];
        let refusal = match side.allow(Disclosure::Value, "reading its rows") {
            Err(refusal) => refusal,
            Ok(()) if comparison.options.get(STRATEGY) == Some(Strategy::Pushdown) => side
                .in_error(
                    error!(Unsupported, "strategy 'pushdown' refuses to stream \"{}\"", part.label)
                        .with_hint("Use strategy => 'auto' to stream it."),
                ),
            Ok(()) => {
                let table = part.label.clone();
                let note = |obstacle| Note::Streamed { role: part.role, table, work, obstacle };
                self.notes.extend(obstacle.map(note));
                return Ok(());
            }
        };
        let because = obstacle.map(|why| format!("It cannot be pushed down because {why}."));
        Err(Error { detail: because.or(refusal.detail.clone()), ..refusal })
    }

    pub(super) fn place(&self, role: Role, part: usize) -> Place {
        self.places[role][part]
    }

    pub fn is_pushed(&self, role: Role, part: usize) -> bool {
        self.place(role, part) != Place::Streaming
    }

    /// The parts that their sources hash.
    pub fn pushed_parts<'a>(&self, comparison: &'a Comparison) -> Vec<&'a Part> {
        let placed = comparison.parts().zip(self.places.iter().flatten());
        placed.filter(|(_, place)| **place != Place::Streaming).map(|(part, _)| part).collect()
    }

    /// The scheme that suits these places, but for its buckets.
    pub async fn scheme(&self, comparison: &Comparison) -> Result<Scheme> {
        let pushed = self.pushed_parts(comparison);
        let is_exact = |field: usize| {
            let alone = FieldSet::new(comparison, vec![field]);
            let is_exact_on = |part: &&Part| {
                row_text(&alone, &comparison.fields, part).is_ok_and(|text| text.exact)
            };
            pushed.iter().all(is_exact_on)
        };
        let is_exact: Vec<_> = (0..comparison.fields.len()).map(is_exact).collect();
        let method = hash_method(comparison, &pushed).await?;
        let set = |fields| FieldSet::new(comparison, fields);
        let may_read_keys = comparison.may_disclose(Disclosure::Key);
        let step = |field: &Field| {
            Step::serving(&Vec::from_iter(pushed.iter().map(|part| field.reading(part))))
        };
        let steps = comparison.fields.iter().map(step).collect();
        Ok(Scheme {
            steps,
            ..Scheme::new(&comparison.fields, &is_exact, set, method, may_read_keys)
        })
    }
}

impl FieldSet {
    /// Lays out some fields so that their text is within what every part's engine can hold.
    pub fn new(comparison: &Comparison, fields: Vec<usize>) -> Self {
        let limits = comparison
            .parts()
            .filter_map(|part| part.remote()?.dialect.hashing()?.max_text_bytes());
        let readings: Vec<_> = fields.iter().map(|at| all_readings(comparison, *at)).collect();
        let borrowed: Vec<_> = readings.iter().map(|field| field.iter().collect()).collect();
        Self { layout: Layout::within(&borrowed, limits.min()), fields }
    }
}

/// How every part of both sides reads a field.
fn all_readings(comparison: &Comparison, field: usize) -> Vec<Reading> {
    comparison.parts().map(|part| comparison.fields[field].reading(part)).collect()
}

/// Why a part's source is not to hash its rows, if there is a reason.
async fn hashing_obstacle(
    comparison: &Comparison,
    part: &Part,
    failed: &[PartName],
) -> Result<Option<Obstacle>> {
    match distrust(comparison, part).await?.or_else(|| unrenderable(comparison, part, failed)) {
        None => proof::find_fault(comparison, part).await,
        obstacle => Ok(obstacle),
    }
}

/// Why a part's source cannot be asked to hash its fields, if there is a reason.
async fn distrust(comparison: &Comparison, part: &Part) -> Result<Option<Obstacle>> {
    Ok(match (part.pushable(), part.remote()) {
        (Some(query), _) => {
            let columns = comparison.fields.iter().map(|field| field.column(part));
            let types: Vec<_> = columns.map(|column| column.ty.clone()).collect();
            let problem = query.source.hashing_problem(&types).await;
            let problem = problem.map_err(|error| comparison.sides[part.role].in_error(error))?;
            problem.map(Obstacle::Untrusted)
        }
        (None, Some(_)) => Some(Obstacle::Window),
        (None, None) if part.table().is_some() => Some(Obstacle::EngineCannotHash),
        (None, None) => Some(Obstacle::NoOneSource),
    })
}

/// Why a source that is trusted cannot hash these rows, if there is a reason.
fn unrenderable(comparison: &Comparison, part: &Part, failed: &[PartName]) -> Option<Obstacle> {
    let fields = &comparison.fields;
    if failed.contains(&(part.role, part.label.clone())) {
        return Some(Obstacle::FailedRow);
    }
    if let Err(at) = row_text(&FieldSet::new(comparison, fields.positions()), fields, part) {
        return Some(Obstacle::Column(fields[at].name.clone(), fields[at].rule.form()));
    }
    let can = Abilities::new(&*part.remote()?.dialect, true);
    group_outputs(fields, part, can).is_none().then_some(Obstacle::Groups)
}

/// The fastest hash that all parts can share, when these are pushed down.
async fn hash_method(comparison: &Comparison, pushed: &[&Part]) -> Result<HashMethod> {
    if pushed.is_empty() {
        let rows = comparison.sides.iter().filter_map(|side| side.estimated_rows()).max();
        let for_keys_too = rows.is_some_and(|rows| rows >= MIN_ROWS_FOR_FAST_KEY_IDS);
        return Ok(HashMethod::Local { seed: rand::random(), for_keys_too });
    }
    let hashes = pushed.iter().map(|part| part.remote()?.dialect.hashing()?.native());
    let has_local_parts = pushed.len() < comparison.parts().count();
    let names: Vec<_> = hashes
        .map(|hash| hash.filter(|hash| !has_local_parts || hash.is_known_to_concord()))
        .map(|hash| Some(hash?.name()))
        .collect();
    if names.iter().any(|name| name.is_none() || *name != names[0])
        // Values are easier to work back from a hash that was not made to hide them.
        || !comparison.may_disclose(Disclosure::Value)
        || comparison.fields.len() > native::MAX_FIELDS
    {
        return Ok(HashMethod::Portable);
    }
    for part in pushed {
        let side = &comparison.sides[part.role];
        for source in part.sources() {
            if !source.has_native_hash().await.map_err(|error| side.in_error(error))? {
                return Ok(HashMethod::Portable);
            }
        }
    }
    Ok(HashMethod::Native)
}
