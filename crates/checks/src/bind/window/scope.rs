//! Describes what a window is checked under, so that a monitor can tell when its watermark is void.
//!
//! Invariant: an option counts unless it is listed here. A watermark that is dropped for nothing
//! costs one whole read, and one that is wrongly kept hides rows for good.

use std::collections::BTreeSet;

use concord_canon::PerSide;
use serde_json::json;

use crate::context::Context;
use crate::options::*;
use crate::side::{Part, Side};

/// The options that have no bearing on whether the rows behind a watermark match.
pub const NEUTRAL_OPTIONS: &[OptionName] = &[
    AUDIT_ROWS.name,
    BUCKETS.name,
    IGNORE_TABLES.name,
    INCREMENTAL.name,
    INFER_KEY.name,
    INVALID_PAIRS.name,
    MASK_COLUMNS.name,
    MAX_DIFFS.name,
    MIN_ROWS.name,
    ON_FAIL.name,
    PAIR.name,
    RANGE_ROWS.name,
    RECHECK.name,
    STRATEGY.name,
    TABLES.name,
    TIMEOUT.name,
    UNMATCHED_TABLES.name,
    WINDOW_ADVANCE.name,
    WINDOW_FROM.name,
    WINDOW_LAG.name,
    WINDOW_OVERLAP.name,
    WINDOW_ROUND.name,
    WINDOW_TO.name,
];

/// The text for `ProposedWatermark::scope`. The names of the tables are not in it, since a
/// watermark is saved under those. So a new shard that fits a pattern leaves it as it is.
pub fn describe(cx: &Context, sides: &PerSide<Side>, options: &Options) -> String {
    let origin = |part: &Part| {
        let sources: BTreeSet<_> = part.sources().iter().map(|source| source.identity()).collect();
        let schema = part.table().map(|table| table.entry.schema.clone());
        (sources, schema, cx.resolver.view_definitions(&part.label))
    };
    let origins =
        sides.each_ref().map(|side| side.parts.iter().map(origin).collect::<BTreeSet<_>>());
    json!([origins, options.without(NEUTRAL_OPTIONS).to_json()]).to_string()
}
