//! Finds the rows of some hashed buckets without any hashing SQL, for an audit.
//!
//! No plain SQL finds such a bucket. So the keys are read and hashed here, and the rows are then
//! asked for by the first column of their key.

use std::collections::BTreeSet;

use concord_canon::Kind;
use concord_error::Result;
use concord_federation::{Condition, Disclosure};
use datafusion::common::HashSet;
use futures::TryStreamExt;

use super::LocalPass;
use crate::read::Rows;
use crate::side::{PinnedPart, RowRequest, cells_of};

/// Past this many keys, the table is read whole.
const MAX_KEYS: usize = 20_000;
const KEYS_IN_A_STATEMENT: usize = 500;

/// The conditions of each statement that reads the pass's rows. `None` when keys cannot be listed.
pub async fn statements(
    table: &PinnedPart,
    pass: &LocalPass,
) -> Result<Option<Vec<Vec<Condition>>>> {
    let scheme = &pass.hasher.scheme;
    let key_fields = &scheme.exact_key.fields;
    let first = &pass.fields[key_fields[0]];
    let (true, Rows::Buckets(buckets), Some(query), Some(key)) = (
        scheme.buckets.use_key_digest(),
        &pass.selection.rows,
        table.part.remote(),
        first.output(&table.part),
    ) else {
        return Ok(None);
    };
    let ty = &key.column.ty;
    if ty.loose || !(ty.kind.is_exact_number() || matches!(ty.kind, Kind::Text { .. } | Kind::Uuid))
    {
        return Ok(None);
    }
    let buckets: HashSet<_> = buckets.iter().map(|at| at.bucket).collect();
    let columns = pass.fields.columns(key_fields, pass.role);
    let mut batches = table.rows(RowRequest::new(columns, Disclosure::Key));
    let mut tests = BTreeSet::new();
    while let Some(batch) = batches.try_next().await? {
        let keys = cells_of(&batch)?;
        let column = |field| &keys[key_fields.iter().position(|at| *at == field).unwrap_or(0)];
        let digests = pass.hasher.hash_keys(&column, batch.num_rows());
        for row in (0..digests.len()).filter(|row| buckets.contains(&digests[*row].bucket)) {
            match query.dialect.holds(&key.sql, &keys[0].value(row, ty), ty) {
                Some(test) if tests.len() < MAX_KEYS => tests.insert(format!("({test})")),
                // The stream is read to its end, since dropping it would give up the connection.
                _ => return batches.try_fold(None, async |none, _| Ok(none)).await,
            };
        }
    }
    let statement =
        |tests: &[String]| vec![first.mask.condition(format!("({})", tests.join(" OR ")))];
    Ok(Some(Vec::from_iter(tests).chunks(KEYS_IN_A_STATEMENT).map(statement).collect()))
}
