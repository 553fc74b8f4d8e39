//! The content check of two real tables: it sets up the readers, runs `diff` on each range, and
//! gives what reports need beyond the differences.

mod accept;
mod checkpoints;
mod drilldown;
mod findings;
mod inferred_key;
mod map;
mod pace;
mod probe;
mod ranges;
mod reuse;
mod scope;

use std::sync::Arc;

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_error::{ErrorKind, Result};
use concord_federation::{Disclosure, TableProgress};
use concord_report::Finding;

use self::checkpoints::Checkpoints;
pub use self::findings::Findings;
pub use self::inferred_key::infer_key;
pub use self::map::WholeRows;
use self::ranges::RangeLoop;
use crate::bind::{Comparison, Coverage};
use crate::diff::{BucketChoice, Diff, Plan, Sizing, Want};
use crate::options::{AUDIT_ROWS, BUCKETS, RANGE_ROWS, RECHECK};
use crate::read::{Buckets, Extent, Groups, OpenSides, Placement, Ranges, ScanSample};
use crate::retry::Retry;

/// The width of the buckets that a dry run shows.
const EXAMPLE_WIDTH: u64 = 100;

/// A check whose reading is done. Its accounts are complete once [`Diff::next`] has given `None`.
pub struct Content {
    pub comparison: Arc<Comparison>,
    pub diff: Diff,
    /// The tables declare no key, and that of the comparison has been proved to be one.
    pub has_inferred_key: bool,
    /// What a function that lists the differences has made of them, once it has listed all.
    pub findings: Vec<Finding>,
    /// Where each side's keys lie, if that is known.
    extents: PerSide<Extent>,
    placement: Placement,
    /// It holds no connection any more.
    sides: OpenSides,
}

/// A check that is ready for its first range.
struct Opened {
    content: Content,
    checkpoints: Option<Checkpoints>,
    /// About how many rows the larger side has.
    rows: u64,
}

impl Content {
    pub async fn run(comparison: Comparison, want: Want) -> Result<Self> {
        let comparison = Arc::new(comparison);
        let accept_list = accept::load(&comparison).await?;
        let want = if accept_list.is_some() { Want::Rows(usize::MAX) } else { want };
        if audit_rows(&comparison).is_some() {
            comparison.allow(Disclosure::Value, AUDIT_ROWS.name.as_str())?;
        }
        let statement = &comparison.cx.run.progress;
        let [source, target] = [SOURCE, TARGET].map(|role| &comparison.sides[role].label);
        let progress = statement.begin_table(format!("{source} → {target}"));
        match Self::compare(&comparison, want, &progress).await {
            Ok(mut content) => {
                statement.end_table(&progress);
                content.diff.accept_list = accept_list;
                Ok(content)
            }
            // It stays listed, for the statement's notices to tell what it had found.
            Err(error) if error.kind == ErrorKind::Canceled => Err(error),
            Err(mut error) => {
                statement.end_table(&progress);
                let details = error.detail.take().into_iter().chain(progress.found_so_far());
                error.detail = details.reduce(|first, second| format!("{first}\n{second}"));
                Err(error)
            }
        }
    }

    async fn compare(
        comparison: &Arc<Comparison>,
        want: Want,
        progress: &Arc<TableProgress>,
    ) -> Result<Self> {
        // A source may turn out unable to hash one of its rows. That part is then streamed.
        let mut failed_parts = Vec::new();
        loop {
            let placement = Placement::for_hashing(comparison, &failed_parts).await?;
            let mut retry = Retry::start();
            let Opened { mut content, checkpoints, rows } = loop {
                match Self::open(comparison, placement.clone(), want, progress).await {
                    Ok(opened) => break opened,
                    Err(error) => retry.after(error).await?,
                }
            };
            let ranges = RangeLoop::new(&mut content.sides, &mut content.diff, checkpoints, rows);
            let compared = ranges.run().await;
            let newly_failed = std::mem::take(&mut *content.sides.shared.failed_parts.lock());
            if newly_failed.is_empty() {
                return compared.map(|()| content);
            }
            failed_parts.extend(newly_failed);
            progress.finish_range(0, String::new());
        }
    }

    /// Pins the sides and chooses the buckets.
    async fn open(
        comparison: &Arc<Comparison>,
        placement: Placement,
        want: Want,
        progress: &Arc<TableProgress>,
    ) -> Result<Opened> {
        let Comparison { cx, options, fields, .. } = &**comparison;
        let mut scheme = placement.scheme(comparison).await?;
        let sides = OpenSides::open(comparison, &placement).await?;
        let estimates = comparison.sides.each_ref().map(|side| side.estimated_rows());
        if matches!(want, Want::Rows(1..)) {
            let sample =
                |rows| ScanSample::new(findings::segment_fields(fields), rows, cx.memory());
            sides.shared.samples.get_or_init(|| estimates.map(sample));
        }
        let sizing = Sizing {
            buckets: options.get(BUCKETS),
            range_rows: options.get(RANGE_ROWS),
            estimated_rows: estimates.into_iter().flatten().max(),
            may_read_keys: comparison.may_disclose(Disclosure::Key),
        };
        let BucketChoice { buckets, extents, rows } =
            sizing.choose(&sides, fields, &scheme).await?;
        let remark =
            "the bounds of the buckets below are examples: they come from the answers above";
        scheme.buckets = match buckets {
            Buckets::Ranges(ranges) if cx.skips_read(|| remark.into()) => Buckets::Ranges(Ranges {
                width: EXAMPLE_WIDTH,
                count: sizing.count(fields, None),
                ..ranges
            }),
            chosen => chosen,
        };
        let checkpoints = reuse::open_checkpoints(&sides, &scheme, rows).await?;
        if let Some(checkpoints) = &checkpoints {
            scheme.buckets = checkpoints.buckets.clone();
        }
        progress.expect(rows);
        let diff = Diff::new(Plan {
            fields: Arc::clone(fields),
            needs_first_rows: drilldown::needs_keys(comparison, &placement, &scheme),
            scheme: Arc::new(scheme),
            want,
            may_read_values: comparison.may_disclose(Disclosure::Value),
            has_window: comparison.has_window,
            recheck: options.get(RECHECK),
            audit_rows: audit_rows(comparison),
            memory: cx.memory().clone(),
            run: Arc::clone(&cx.run),
            progress: Arc::clone(progress),
        });
        let content = Self {
            comparison: Arc::clone(comparison),
            diff,
            has_inferred_key: false,
            findings: Vec::new(),
            extents,
            placement,
            sides,
        };
        Ok(Opened { content, checkpoints, rows })
    }

    pub fn groups(&self) -> &Groups {
        &self.sides.shared.groups
    }

    /// The rows whose values left a database server.
    pub fn values_read(&self) -> u64 {
        self.sides.shared.values_read()
    }

    pub fn coverage(&self) -> Coverage {
        let rows = self.diff.total().rows;
        let on_servers = |role: Role| {
            let parts = self.comparison.sides[role].parts.iter().enumerate();
            parts.filter(|(_, part)| part.is_on_a_server()).map(|(index, _)| index)
        };
        let values_left = self.diff.fetched.notes(
            rows,
            Role::BOTH.map(|role| on_servers(role).next().is_some()),
            Role::BOTH.map(|role| on_servers(role).any(|at| !self.placement.is_pushed(role, at))),
        );
        let of_reading = self.sides.shared.notes.lock().clone();
        let notes = [of_reading, self.diff.notes.clone(), values_left].concat();
        self.comparison.coverage(Some(rows), self.sides.snapshots.clone(), notes)
    }
}

fn audit_rows(comparison: &Comparison) -> Option<u64> {
    comparison.options.get(AUDIT_ROWS).filter(|rows| *rows > 0)
}
