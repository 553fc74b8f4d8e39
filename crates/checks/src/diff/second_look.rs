//! A second look at the keys that differ: outside the window, or on a later snapshot.

use std::collections::HashMap;

use concord_canon::SOURCE;
use concord_error::Result;

use super::Plan;
use super::drill::{Drill, KeyRows};
use crate::read::{ListedBy, Reader, Rows, Selection};

/// The selection of these keys, with the reach of `like`.
pub fn select<'a>(keys: impl IntoIterator<Item = &'a KeyRows>, like: &Selection) -> Selection {
    let ids = keys.into_iter().flat_map(|key| key.buckets.map(|bucket| (bucket, key.key_id)));
    Selection { rows: Rows::listed(ListedBy::KeyId, ids), ..*like }
}

/// Reads these keys again, with the reach of `like`. One that neither side has any more comes back
/// with no rows.
pub async fn read_again(
    plan: &Plan,
    reader: &dyn Reader,
    keys: &[KeyRows],
    like: &Selection,
) -> Result<Vec<KeyRows>> {
    let mut drill = Drill::run(plan, reader, select(keys, like)).await?;
    let mut found = HashMap::new();
    while let Some(key) = drill.next().await? {
        found.insert((key.buckets[SOURCE].group, key.key_id), key);
    }
    let now = |key: &KeyRows| {
        let gone = || KeyRows { key_id: key.key_id, buckets: key.buckets, ..KeyRows::default() };
        found.remove(&(key.buckets[SOURCE].group, key.key_id)).unwrap_or_else(gone)
    };
    Ok(keys.iter().map(now).collect())
}
