//! The wrapper of every function that lists what a content check found, with no verdict.
//!
//! Such a function is read as a pass when it lists nothing wrong. So the wrapper makes it tell of a
//! lost column, passes on the notes that it has no column for, and records a result that was cut.

use async_stream::try_stream;
use concord_canon::PerSide;
use concord_error::{Error, Result, error};
use concord_report::{Evidence, Hint};
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::Table;
use super::row::ResultRow;
use crate::bind::{Bound, Comparison, hint};
use crate::content::Content;
use crate::context::Call;
use crate::diff::Want;
use crate::note::Note;
use crate::options::{FunctionName, IGNORE_COLUMNS, INFER_KEY, MAX_DIFFS};
use crate::text::{counted, quoted_list};

/// The `kind` of the row that tells of a source column with no partner.
pub const MISSING_COLUMN: &str = "missing_column";

/// The row type of such a function.
pub trait Listing: ResultRow + Sized {
    const FUNCTION: FunctionName;
    /// Its rows are made from the values of differing rows, and each is a difference.
    const SHOWS_DIFFERENCES: bool;

    /// Refuses, before anything is read, a comparison that it cannot list.
    fn validate(_comparison: &Comparison) -> Result<()> {
        Ok(())
    }

    /// The row for a source column that the target lacks. With `None`, that is an error.
    fn lost_column(name: &str, source_rows: u64) -> Option<Self>;

    /// Has a row name the tables that it is about, if it has columns for them.
    fn about(self, _tables: PerSide<Option<&str>>) -> Self {
        self
    }

    fn list(content: &mut Content) -> BoxStream<'_, Result<Self>>;
}

/// A [`Listing`] as a table function.
pub struct Listed<L>(L);

impl<L: Listing> Table for Listed<L> {
    type Row = L;
    const LISTS_DIFFERENCES: bool = L::SHOWS_DIFFERENCES;

    fn rows(call: Call) -> BoxStream<'static, Result<L>> {
        let bound = futures::stream::once(async move { Bound::from_call(&call).await });
        Box::pin(bound.map_ok(Self::rows_of).try_flatten())
    }
}

impl<L: Listing> Listed<L> {
    /// The rows for two sides that are already bound.
    pub fn rows_of(bound: Bound) -> BoxStream<'static, Result<L>> {
        Box::pin(try_stream! {
            let max_diffs = bound.options.get(MAX_DIFFS).unwrap_or(u64::MAX);
            let mut content = compare::<L>(&bound, max_diffs).await?;
            let [source_rows, _] = content.diff.total().rows;
            let lost = content.comparison.lost_columns().iter();
            let lost: Vec<_> = lost.filter_map(|name| L::lost_column(name, source_rows)).map(Ok).collect();
            let mut found = 0;
            let mut rows = futures::StreamExt::chain(futures::stream::iter(lost), L::list(&mut content));
            while let Some(row) = rows.try_next().await? {
                found += 1;
                if found <= max_diffs {
                    yield row.about(bound.labels());
                }
            }
            drop(rows);
            let unsettled = content.diff.total().unsettled;
            if L::SHOWS_DIFFERENCES && unsettled > 0 {
                Err(not_settled(unsettled))?;
            }
            let is_cut_short = L::SHOWS_DIFFERENCES && (found > max_diffs || content.diff.has_unlisted);
            if is_cut_short {
                bound.cx.notice(&Note::CutAtMaxDiffs { max_diffs, rows: content.diff.total().differences() });
            }
            let coverage = content.coverage();
            coverage.notes().iter().for_each(|note| bound.cx.notice(note));
            let mut kept = Evidence::default();
            if bound.cx.run.keep_findings_of_lists {
                kept = content.columns_and_map();
                kept.findings = std::mem::take(&mut content.findings);
            }
            bound.record(L::FUNCTION.short(), &coverage, Evidence { is_cut_short, ..kept });
        })
    }
}

async fn compare<L: Listing>(bound: &Bound, max_diffs: u64) -> Result<Content> {
    let mut want = Want::Keys(0);
    if L::SHOWS_DIFFERENCES {
        bound.require_values(L::FUNCTION.word())?;
        want = Want::Rows(max_diffs.try_into().unwrap_or(usize::MAX));
    }
    let comparison = bound.whole_rows()?;
    let lost = comparison.lost_columns();
    if lost.iter().any(|name| L::lost_column(name, 0).is_none()) {
        return Err(no_column_for(lost));
    }
    L::validate(&comparison)?;
    match INFER_KEY.is_for(L::FUNCTION) {
        true => Content::of_whole_rows(bound, want).await,
        false => Content::run(comparison, want).await,
    }
}

fn not_settled(rows: u64) -> Error {
    error!(DataChanged, "the list is not complete: {} did not settle", counted(rows, "row"))
        .with_hint("reconcile_content says why. Give recheck a longer wait, or leave those rows out with a filter.")
}

fn no_column_for(lost: &[String]) -> Error {
    error!(UndefinedColumn, "the target has no column for {}", quoted_list(lost))
        .with_hint("Name them in mapping or ignore_columns.")
}

/// The hint that leaves a lost column out.
pub fn hint_to_ignore(column: &str) -> Hint {
    hint(vec![(IGNORE_COLUMNS.name, column.into())])
}
