//! Second looks at the keys that differ: outside the window, and after a wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use concord_canon::{SOURCE, TARGET};
use concord_error::Result;

use super::digest::Total;
use super::drill::{KeyRows, drill};
use super::scheme::Scheme;
use super::selection::Selection;
use crate::side::Access;

/// A row that the source keeps changing is waited for this many times.
const MOST_WAITS: usize = 5;

/// Reads these keys again. One that neither side has any more comes back with no rows.
pub async fn read_again(
    scheme: &Arc<Scheme>,
    accesses: &[Access; 2],
    keys: &[KeyRows],
) -> Result<Vec<KeyRows>> {
    let listed = keys.iter().flat_map(|key| key.cells.map(|cell| (cell, key.id)));
    let mut drilled =
        drill(scheme, accesses, Selection::listed(false, listed), [None, None]).await?;
    let mut found = HashMap::new();
    while let Some(key) = drilled.next().await? {
        found.insert((key.cells[SOURCE].group, key.id), key);
    }
    let now = |key: &KeyRows| {
        let gone = || KeyRows { id: key.id, cells: key.cells, ..KeyRows::default() };
        found.remove(&(key.cells[SOURCE].group, key.id)).unwrap_or_else(gone)
    };
    Ok(keys.iter().map(now).collect())
}

pub struct Rechecked {
    pub accesses: [Access; 2],
    pub differing: Vec<KeyRows>,
    /// As they were first seen.
    pub settled: Vec<KeyRows>,
    /// How many of the settled keys never stood still for long enough to be compared.
    pub restless: usize,
    /// How many left the source, and are not in the target either, which may never have had them.
    pub vanished: usize,
}

struct Watched {
    first: KeyRows,
    last: KeyRows,
    /// What the source held at each look.
    versions: Vec<Total>,
    /// Both sides changed during every wait.
    is_restless: bool,
}

/// A key has settled when the target holds what the source holds, or has held at an earlier look.
/// Behind a sound replica, the only other case is that both sides have moved on since.
pub async fn recheck(
    scheme: &Arc<Scheme>,
    mut accesses: [Access; 2],
    keys: Vec<KeyRows>,
    wait: Duration,
) -> Result<Rechecked> {
    let comparison = &scheme.comparison;
    let watch = |key: KeyRows| Watched {
        versions: vec![key.totals[SOURCE]],
        first: key.clone(),
        last: key,
        is_restless: true,
    };
    let (mut watched, mut settled) = (Vec::from_iter(keys.into_iter().map(watch)), Vec::new());
    let mut vanished = 0;
    for _ in 0..MOST_WAITS {
        Access::release(accesses).await;
        comparison.cx.run.progress.begin("waiting to read the differing rows again", 0);
        tokio::time::sleep(wait).await;
        accesses = comparison.pin().await?;
        accesses.iter_mut().for_each(|access| access.windowed = false);
        let keys: Vec<_> = watched.iter().map(|key| key.last.clone()).collect();
        let (looks, mut is_changing) = (read_again(scheme, &accesses, &keys).await?, false);
        for (mut key, now) in std::mem::take(&mut watched).into_iter().zip(looks) {
            let moved = [SOURCE, TARGET].map(|side| key.last.totals[side] != now.totals[side]);
            let nothing = Total::default();
            vanished += usize::from(now.totals == [nothing; 2] && !key.versions.contains(&nothing));
            key.versions.push(now.totals[SOURCE]);
            if key.versions.contains(&now.totals[TARGET]) {
                settled.push(key.first);
            } else {
                is_changing |= moved[SOURCE];
                let is_restless = key.is_restless && moved == [true; 2];
                watched.push(Watched { last: now, is_restless, ..key });
            }
        }
        if !is_changing {
            break;
        }
    }
    let restless = watched.iter().filter(|key| key.is_restless).count();
    settled.extend(watched.extract_if(.., |key| key.is_restless).map(|key| key.first));
    let differing = watched.into_iter().map(|key| key.last).collect();
    Ok(Rechecked { accesses, differing, settled, restless, vanished })
}
