//! The join on an executor: it gets the digests of both sides for some keys, and passes on those
//! of the keys that differ, or if most do, those of the buckets that differ. Of all other rows it
//! sends only the totals.

use async_stream::try_stream;
use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_federation::cluster::Messages;
use concord_memory::MemoryBudget;
use datafusion::common::HashSet;
use futures::TryStreamExt;

use super::message::{DIGESTS_IN_A_MESSAGE, Message, Spool};
use crate::read::{BucketId, RowDigest, Totals, next_equal_rows};
use crate::sort::{Sorted, Sorter};

/// A key with more rows than this is passed on whole, for the coordinator to join again.
const MAX_WAITING_DIGESTS: usize = 4 * DIGESTS_IN_A_MESSAGE;
/// One digest in this many is sampled. It is picked by its value, so equal rows are picked together.
const SAMPLE_STEP: u64 = 256;
/// A smaller sample says too little, and stands for a sort that is soon done.
const MIN_SAMPLE: usize = 100;

/// Sorts only the rows of the buckets in which what it has of the two sides does not add up alike.
pub fn join(mut messages: Messages, memory: MemoryBudget) -> Messages {
    Box::pin(try_stream! {
        let mut totals = PerSide::<Totals>::default();
        let mut sample = PerSide::<HashSet<u64>>::default();
        let mut spool = Spool::default();
        while let Some(bytes) = messages.try_next().await? {
            let Ok(Message::Digests(role, digests)) = Message::decode(&bytes) else {
                yield bytes;
                continue;
            };
            totals[role].extend(digests.iter().map(RowDigest::total));
            for digest in &digests {
                if digest.row % SAMPLE_STEP == 0 {
                    sample[role].insert(digest.row);
                }
            }
            spool.add(&bytes)?;
        }
        let differs = |at: BucketId| totals[SOURCE].get(at) != totals[TARGET].get(at);
        for role in Role::BOTH {
            let equal = totals[role].iter().filter(|(at, _)| !differs(*at));
            for message in Message::from_totals(role, equal) {
                yield message.encode();
            }
        }
        if totals.iter().flat_map(Totals::iter).any(|(at, _)| differs(at)) {
            // The coordinator sorts what it gets, so a sort here pays only if it leaves out most rows.
            let is_worth_sorting = !mostly_differs(&sample);
            let mut sorters = [(); 2].map(|()| Sorter::new(&memory));
            for message in spool.read()? {
                tokio::task::consume_budget().await;
                let (role, mut digests) = message?;
                digests.retain(|digest| differs(digest.bucket_id()));
                if is_worth_sorting {
                    digests.into_iter().try_for_each(|digest| sorters[role].push(digest))?;
                } else {
                    yield Message::Digests(role, digests).encode();
                }
            }
            let [source, target] = sorters.map(Sorter::finish);
            let mut differing = match_keys([source?, target?]);
            while let Some(bytes) = differing.try_next().await? {
                yield bytes;
            }
        }
    })
}

/// Whether over half of the sampled rows have no equal on the other side.
fn mostly_differs([source, target]: &PerSide<HashSet<u64>>) -> bool {
    let rows = source.len() + target.len();
    let matched = 2 * source.intersection(target).count();
    rows >= MIN_SAMPLE && 2 * matched < rows
}

fn match_keys(mut sides: PerSide<Sorted<RowDigest>>) -> Messages {
    Box::pin(try_stream! {
        let mut matched = PerSide::<Totals>::default();
        let mut to_send = PerSide::<Vec<RowDigest>>::default();
        while sides.iter().any(|side| side.peek().is_some()) {
            let start_of_key = to_send.each_ref().map(Vec::len);
            let mut key = None;
            let mut differs = false;
            while let Some((first, copies)) =
                next_equal_rows(&mut sides, key, |role, digest| to_send[role].push(*digest))?
            {
                tokio::task::consume_budget().await;
                key = Some(first.key());
                let is_large = to_send[SOURCE].len() + to_send[TARGET].len() > MAX_WAITING_DIGESTS;
                differs |= is_large || copies[SOURCE] != copies[TARGET];
                if differs {
                    for message in take_messages(&mut to_send, DIGESTS_IN_A_MESSAGE) {
                        yield message;
                    }
                }
            }
            for role in Role::BOTH.into_iter().filter(|_| !differs) {
                matched[role].extend(to_send[role].drain(start_of_key[role]..).map(|row| row.total()));
            }
        }
        for message in take_messages(&mut to_send, 1) {
            yield message;
        }
        for role in Role::BOTH {
            for message in Message::from_totals(role, matched[role].iter()) {
                yield message.encode();
            }
        }
    })
}

/// Empties into messages each side that has at least this many digests waiting.
fn take_messages(waiting: &mut PerSide<Vec<RowDigest>>, at_least: usize) -> Vec<Vec<u8>> {
    let mut messages = Vec::new();
    for role in Role::BOTH {
        if waiting[role].len() >= at_least {
            let message = |some: &[RowDigest]| Message::Digests(role, some.to_vec()).encode();
            messages.extend(waiting[role].chunks(DIGESTS_IN_A_MESSAGE).map(message));
            waiting[role].clear();
        }
    }
    messages
}
