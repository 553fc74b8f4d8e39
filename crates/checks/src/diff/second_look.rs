//! Second looks at the keys that differ: outside the window, and after a wait.

use std::collections::HashMap;
use std::time::Duration;

use concord_canon::{Role, SOURCE, TARGET};
use concord_error::Result;

use super::Plan;
use super::drill::{Drill, KeyRows};
use crate::note::Note;
use crate::read::{ListedBy, Reader, Rows, Selection, Snapshot, Total};

/// A row that the source keeps changing is waited for this many times.
const MAX_WAITS: usize = 5;

/// Reads these keys again, with the reach of `like`. One that neither side has any more comes back
/// with no rows.
pub async fn read_again(
    plan: &Plan,
    reader: &dyn Reader,
    keys: &[KeyRows],
    like: &Selection,
) -> Result<Vec<KeyRows>> {
    let ids = keys.iter().flat_map(|key| key.buckets.map(|bucket| (bucket, key.key_id)));
    let selection = Selection { rows: Rows::listed(ListedBy::KeyId, ids), ..*like };
    let mut drill = Drill::run(plan, reader, selection).await?;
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

pub struct Rechecked {
    /// As they were last seen.
    pub differing: Vec<KeyRows>,
    /// As they were first seen.
    pub in_flight: Vec<KeyRows>,
    pub notes: Vec<Note>,
}

/// A key that has not settled yet.
struct Watched {
    first: KeyRows,
    last: KeyRows,
    /// What the source held at each look.
    source_states: Vec<Total>,
    /// Both sides changed during every wait.
    is_restless: bool,
}

/// Waits, and reads the keys again on a new snapshot, for as long as the source keeps changing them.
///
/// A key has settled when the target holds what the source holds, or has held at an earlier look.
/// Behind a sound replica, the only other case is that both sides have moved on since.
pub async fn recheck(
    plan: &Plan,
    sides: &mut dyn Snapshot,
    keys: Vec<KeyRows>,
    like: &Selection,
    wait: Duration,
) -> Result<Rechecked> {
    let watch = |key: KeyRows| Watched {
        source_states: vec![key.totals[SOURCE]],
        first: key.clone(),
        last: key,
        is_restless: true,
    };
    let mut watched: Vec<_> = keys.into_iter().map(watch).collect();
    let mut in_flight = Vec::new();
    // Keys that left the source, and are not in the target either, which may never have had them.
    let mut vanished = 0;
    for _ in 0..MAX_WAITS {
        plan.run.progress.begin("waiting to read the differing rows again", 0);
        sides.renew(wait).await?;
        let keys: Vec<_> = watched.iter().map(|key| key.last.clone()).collect();
        let looks = read_again(plan, sides.reader(), &keys, like).await?;
        let mut is_source_changing = false;
        for (mut key, now) in std::mem::take(&mut watched).into_iter().zip(looks) {
            let has_moved = Role::BOTH.map(|role| key.last.totals[role] != now.totals[role]);
            let nothing = Total::default();
            vanished +=
                u64::from(now.totals == [nothing; 2] && !key.source_states.contains(&nothing));
            key.source_states.push(now.totals[SOURCE]);
            if key.source_states.contains(&now.totals[TARGET]) {
                in_flight.push(key.first);
            } else {
                is_source_changing |= has_moved[SOURCE];
                let is_restless = key.is_restless && has_moved == [true; 2];
                watched.push(Watched { last: now, is_restless, ..key });
            }
        }
        if !is_source_changing {
            break;
        }
    }
    let (restless, differing): (Vec<_>, Vec<_>) =
        watched.into_iter().partition(|key| key.is_restless);
    let mut notes = Vec::new();
    notes.extend((!restless.is_empty()).then_some(Note::Restless { rows: restless.len() as u64 }));
    notes.extend((vanished > 0).then_some(Note::Vanished { rows: vanished }));
    in_flight.extend(restless.into_iter().map(|key| key.first));
    Ok(Rechecked {
        differing: differing.into_iter().map(|key| key.last).collect(),
        in_flight,
        notes,
    })
}
