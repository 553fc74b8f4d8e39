//! Whether a sequence of the target would give a value that has been used.

use std::sync::Arc;

use concord_canon::{Kind, PerSide, SOURCE, TARGET};
use concord_connectors::structure::Counter;
use concord_connectors::texts;
use concord_error::{Result, error};
use concord_federation::{Disclosure, Lease, Output, RemoteQuery};

use super::table::Described;
use crate::account::Fate;

/// Holds the target's sequence to the source's. With `may_show`, the words have the numbers in them.
pub fn against_source([original, copy]: PerSide<&Counter>, may_show: bool) -> Fate {
    let Some(next) = copy.next else { return Fate::Hidden(TARGET) };
    let precedes = |a: i128, b: i128| if copy.increment > 0 { a < b } else { a > b };
    let is_before = |other: i128| precedes(next, other);
    match original.next {
        _ if original.increment.signum() != copy.increment.signum() => {
            Fate::Differs("counts the other way".into())
        }
        _ if copy.limit.is_some_and(|limit| next != limit && !is_before(limit)) => {
            Fate::Differs("has no values left".into())
        }
        // An application may hand out all the values of one step itself, as Hibernate does.
        _ if !copy.follows_rows && copy.increment.abs() < original.increment.abs() => {
            let (step, wanted) = (copy.increment, original.increment);
            Fate::Differs(format!("counts by {step}, and the source's by {wanted}"))
        }
        _ if copy.limit.zip(original.limit).is_some_and(|(end, wanted)| precedes(end, wanted)) => {
            Fate::Differs("ends sooner than the source's".into())
        }
        Some(wanted) if is_before(wanted) && may_show => {
            Fate::Behind(format!("would give {next} next, and the source's {wanted}"))
        }
        Some(wanted) if is_before(wanted) => Fate::Behind("is behind the source's".into()),
        // A dump or a replica has the end of the source's cache as its next value.
        Some(wanted) if wanted == next && original.cached == copy.cached => Fate::Kept,
        Some(wanted) if precedes(earliest(next, copy), wanted) => Fate::MayBeBehind,
        Some(_) => Fate::Kept,
        None => Fate::Hidden(SOURCE),
    }
}

/// Holds the target's sequence to the values in its column, whatever the check's filters. The target
/// compares them itself, so that `egress = 'hashes'` is no obstacle.
pub async fn against_rows(
    target: &Described,
    column: &str,
    [original, counter]: PerSide<&Counter>,
    may_show: bool,
) -> Result<Fate> {
    let (Some(next), Some(column), false) =
        (counter.next, target.column(column), counter.follows_rows)
    else {
        return Ok(Fate::Kept);
    };
    let dialect = target.source.dialect().await?;
    let (extreme, reaches) = if counter.increment > 0 { ("MAX", ">=") } else { ("MIN", "<=") };
    let last = format!("{extreme}({})", dialect.quote_name(&column.name));
    let has_reached = |value: i128| {
        let sql = format!("CASE WHEN {last} {reaches} {value} THEN 1 ELSE 0 END");
        Output::computed(sql, Kind::BIGINT, Disclosure::Summary)
    };
    let mut outputs = vec![has_reached(next), has_reached(earliest(next, counter))];
    if may_show {
        outputs.push(Output::values(column.clone(), last));
    }
    let table = RemoteQuery::of_table(&target.source, dialect, Arc::clone(&target.info));
    let statement = table.aggregating(Vec::new(), outputs).statement();
    let mut lease = Lease::take(&target.source).await?;
    let answer = texts(lease.run(&statement)).await?.pop().unwrap_or_default();
    lease.release().await;
    let answer: Vec<_> = answer.iter().map(Option::as_deref).collect();
    match answer[..] {
        [Some("1"), _, Some(last)] => {
            // To set it just beyond its rows would not do where the source's has gone further.
            let after_rows =
                last.parse::<i128>().ok().map(|at| at.saturating_add(counter.increment));
            let further = match original.next.zip(after_rows) {
                Some((wanted, after_rows))
                    if wanted.cmp(&after_rows) == counter.increment.cmp(&0) =>
                {
                    format!(", and the source's would give {wanted}")
                }
                _ => String::new(),
            };
            Ok(Fate::Behind(format!(
                "would give {next} next, but its rows go up to {last}{further}"
            )))
        }
        [Some("1"), ..] => Ok(Fate::Behind("is behind its rows".into())),
        [Some("0"), Some("1"), ..] => Ok(Fate::MayBeBehind),
        [Some("0"), Some("0"), ..] => Ok(Fate::Kept),
        _ => Err(error!(Source, "the target did not say how far column \"{}\" goes", column.name)),
    }
}

/// The value that it would give next if its cache were full.
fn earliest(next: i128, counter: &Counter) -> i128 {
    next.saturating_sub(counter.cached.saturating_mul(counter.increment))
}

#[cfg(test)]
mod tests {
    use super::{Counter, Fate, SOURCE, against_source};

    fn counter(next: Option<i128>, increment: i128, cached: i128) -> Counter {
        Counter { next, increment, cached, limit: None, follows_rows: false, is_implicit: false }
    }

    #[test]
    fn a_sequence_passes_only_if_it_is_sure_to_be_far_enough() {
        let behind = Fate::Behind("is behind the source's".into());
        let at_limit = |limit| Counter { limit: Some(limit), ..counter(Some(50), 1, 0) };
        for (original, copy, fate) in [
            (counter(Some(50), 1, 0), counter(Some(50), 1, 0), Fate::Kept),
            (counter(Some(50), 1, 0), counter(Some(49), 1, 0), behind.clone()),
            (counter(Some(-50), -1, 0), counter(Some(-49), -1, 0), behind),
            (counter(Some(50), 1, 0), counter(Some(69), 1, 20), Fate::MayBeBehind),
            (counter(Some(50), 1, 0), counter(Some(70), 1, 20), Fate::Kept),
            (counter(None, 1, 0), counter(Some(70), 1, 0), Fate::Hidden(SOURCE)),
            (counter(Some(50), 1, 0), at_limit(50), Fate::Kept),
            (counter(Some(50), 1, 0), at_limit(49), Fate::Differs("has no values left".into())),
        ] {
            assert_eq!(against_source([&original, &copy], false), fate, "{original:?} {copy:?}");
        }
    }
}
