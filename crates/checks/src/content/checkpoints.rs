//! Saves the buckets that a range has found equal, and tells a later run which of them still are.
//!
//! A checkpoint holds each bucket's count of rows and the signals of the sides. It holds no value
//! and no digest, and no key but the bounds of the buckets, which a masked key does not have.
//!
//! Invariant: a bucket that differed is never saved, so every run finds its differences itself.

use std::sync::Arc;

use chrono::Utc;
use concord_error::{Result, error};
use concord_federation::{Job, RunContext};
use concord_store::{CHECKPOINT_LIFE, Store};
use serde::{Deserialize, Serialize};

use crate::read::{Buckets, KeyRange, Signal};

/// The job under which all incremental checks save their ranges.
const INCREMENTAL: &str = "incremental";

/// What the checkpoints of a check are for.
pub enum Purpose {
    /// A bucket is passed over only if every part has a sound signal.
    Incremental,
    /// The same, unless the job assumes no updates. Then a part that has none is taken as the earlier
    /// run read it, if its counts are the same.
    Resume(Arc<Job>),
}

/// A bucket that has the same rows on both sides.
#[derive(Debug, Clone, Copy)]
pub struct Equal {
    pub rows: u64,
    /// When they were last hashed, in minutes since 1970.
    pub hashed_at: i64,
}

/// One range, as the store keeps it.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    buckets: Buckets,
    /// One for each part, from no later than its rows were read.
    signals: Vec<Signal>,
    minute: i64,
    first_bucket: i32,
    /// For each bucket that was equal: its rows, and how long before `minute` they were hashed.
    equal: Vec<Option<(u64, i64)>>,
}

/// The checkpoints of one check.
pub struct Checkpoints {
    store: Arc<Store>,
    run: Arc<RunContext>,
    pub purpose: Purpose,
    scope: String,
    /// Those that were saved, if they still suit the keys.
    pub buckets: Buckets,
    /// By bucket, from -1 on.
    known: Vec<Option<(Equal, Arc<[Signal]>)>>,
    /// The first that this run has saved.
    first_saved: Option<i64>,
    has_failed_to_save: bool,
}

/// The buckets of a range that are still equal, unless a row of theirs has been written or deleted.
pub struct Candidates {
    pub buckets: Vec<(i32, Equal)>,
    /// For each part that has a sound signal: the earliest of their horizons.
    pub horizons: Vec<Option<u64>>,
}

pub fn this_minute() -> i64 {
    Utc::now().timestamp() / 60
}

impl Purpose {
    fn job(&self) -> &str {
        match self {
            Self::Incremental => INCREMENTAL,
            Self::Resume(job) => &job.name,
        }
    }

    /// Whether what was read under the signal `then` can be relied on under `now`.
    fn trusts(&self, then: &Signal, now: &Signal) -> bool {
        match (then, now) {
            (Signal::Sound(then), Signal::Sound(now)) => now.follows(then),
            (Signal::Counts, Signal::Counts) => {
                matches!(self, Self::Resume(job) if job.assumes_no_updates)
            }
            _ => false,
        }
    }
}

impl Checkpoints {
    /// `buckets` are those that a first run would choose now.
    pub async fn load(
        store: Arc<Store>,
        run: Arc<RunContext>,
        purpose: Purpose,
        scope: String,
        buckets: Buckets,
    ) -> Result<Self> {
        let is_wanted = match &purpose {
            Purpose::Incremental => true,
            Purpose::Resume(job) => job.begin(&scope),
        };
        let mut checkpoints = Self {
            store,
            run,
            purpose,
            scope,
            buckets,
            known: Vec::new(),
            first_saved: None,
            has_failed_to_save: false,
        };
        let texts = checkpoints.in_store(|store, job, scope| store.checkpoints(job, scope)).await?;
        if is_wanted {
            checkpoints.take_in(&texts);
        } else if !texts.is_empty() {
            checkpoints.drop_before(i64::MAX).await;
        }
        Ok(checkpoints)
    }

    /// One that cannot be read is as good as none.
    fn take_in(&mut self, texts: &[String]) {
        let read = |text: &String| serde_json::from_str::<Checkpoint>(text).ok();
        let Some(latest) = texts.last().and_then(read) else { return };
        if !still_suit(&latest.buckets, &self.buckets) {
            return;
        }
        self.buckets = latest.buckets.clone();
        self.known = vec![None; self.buckets.count() as usize + 1];
        let now = this_minute();
        let life = 0..CHECKPOINT_LIFE.num_minutes();
        for saved in texts.iter().filter_map(read).filter(|saved| saved.buckets == latest.buckets) {
            let signals: Arc<[Signal]> = saved.signals.into();
            let places = self.known.iter_mut().skip(place_of(saved.first_bucket));
            for (known, equal) in places.zip(saved.equal) {
                *known = equal.and_then(|(rows, age)| {
                    let hashed_at = saved.minute.checked_sub(age)?;
                    let is_fresh = life.contains(&now.checked_sub(hashed_at)?);
                    is_fresh.then(|| (Equal { rows, hashed_at }, Arc::clone(&signals)))
                });
            }
        }
    }

    /// The last bucket of which anything is known.
    pub fn last_known(&self) -> Option<i32> {
        self.known.iter().rposition(Option::is_some).map(|place| place as i32 - 1)
    }

    /// `signals` are those of the snapshots that the range is read on.
    pub fn candidates(&self, range: KeyRange, signals: &[Signal]) -> Candidates {
        let mut candidates =
            Candidates { buckets: Vec::new(), horizons: vec![None; signals.len()] };
        for bucket in range.buckets(&self.buckets) {
            let Some(Some((equal, earlier))) = self.known.get(place_of(bucket)) else { continue };
            let mut pairs = earlier.iter().zip(signals);
            if earlier.len() != signals.len()
                || !pairs.all(|(then, now)| self.purpose.trusts(then, now))
            {
                continue;
            }
            candidates.buckets.push((bucket, *equal));
            for (horizon, then) in candidates.horizons.iter_mut().zip(earlier.iter()) {
                if let Signal::Sound(mark) = then {
                    *horizon = Some(horizon.map_or(mark.horizon, |least| least.min(mark.horizon)));
                }
            }
        }
        candidates
    }

    /// Saves a range. `equal` says what is now known of each of its buckets.
    pub async fn save(
        &mut self,
        range: KeyRange,
        signals: Vec<Signal>,
        equal: impl Fn(i32) -> Option<Equal>,
    ) {
        let minute = this_minute();
        let as_saved = |bucket| equal(bucket).map(|equal| (equal.rows, minute - equal.hashed_at));
        let checkpoint = Checkpoint {
            buckets: self.buckets.clone(),
            signals,
            minute,
            first_bucket: range.first,
            equal: range.buckets(&self.buckets).map(as_saved).collect(),
        };
        let add = move |store: &Store, job: &str, scope: &str| {
            let content = serde_json::to_string(&checkpoint);
            store.add_checkpoint(job, scope, &content.map_err(|cause| error!(Internal, "{cause}"))?)
        };
        let saved = self.in_store(add).await;
        let id = self.unless_failed(saved);
        self.first_saved = self.first_saved.or(id);
    }

    /// For a check that has saved all its ranges, which take the place of all earlier ones.
    pub async fn finish(&mut self) {
        if let Purpose::Resume(job) = &self.purpose {
            job.end(&self.scope);
        }
        if let Some(id) = self.first_saved {
            self.drop_before(id).await;
        }
    }

    async fn drop_before(&mut self, id: i64) {
        let dropped = self
            .in_store(move |store, job, scope| store.drop_checkpoints_before(job, scope, id))
            .await;
        self.unless_failed(dropped);
    }

    /// A full disk must not cost the check its answer.
    fn unless_failed<T>(&mut self, outcome: Result<T>) -> Option<T> {
        if let Err(error) = &outcome
            && !std::mem::replace(&mut self.has_failed_to_save, true)
        {
            self.run.notice(format!("finished ranges could not be saved: {error}"));
        }
        outcome.ok()
    }

    async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store, &str, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = Arc::clone(&self.store);
        let job = self.purpose.job().to_owned();
        let scope = self.scope.clone();
        let task = tokio::task::spawn_blocking(move || work(&store, &job, &scope));
        task.await.map_err(|cause| error!(Internal, "work on the store failed: {cause}"))?
    }
}

fn place_of(bucket: i32) -> usize {
    (i64::from(bucket) + 1).max(0) as usize
}

/// Whether saved buckets are still good for the keys. They are always right, since the first and the
/// last take in all keys beyond them, but those two must not come to hold much of the table.
fn still_suit(saved: &Buckets, chosen: &Buckets) -> bool {
    match (saved, chosen) {
        (Buckets::Hashed(saved), Buckets::Hashed(chosen)) => {
            (chosen.div_ceil(4)..=4 * chosen).contains(saved)
        }
        (Buckets::Ranges(saved), Buckets::Ranges(chosen)) => {
            let [[low, high], [least, most]] = [saved, chosen].map(|ranges| {
                let low = i128::from(ranges.low);
                [low, low + i128::from(ranges.width) * i128::from(ranges.count)]
            });
            let beyond = (low - least).max(0) + (most - high).max(0);
            let is_alike = saved.column() == chosen.column();
            is_alike && saved.width > 0 && saved.count > 0 && beyond <= (high - low) / 8
        }
        (Buckets::Intervals(saved), Buckets::Intervals(chosen)) => saved.can_stand_for(chosen),
        _ => false,
    }
}
