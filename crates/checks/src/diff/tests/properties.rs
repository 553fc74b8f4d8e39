//! Holds the algorithm to a plain reference, on random tables from fixed seeds.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;

use super::*;

const SEEDS: u64 = 400;

/// Two tables that differ a little, and a way to compare them.
fn draw(seed: u64) -> (Setup, Tables) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let keys: [&[usize]; 5] = [&[ID], &[NAME], &[ID, NAME], &[NAME, ID], &[]];
    let key = keys.choose(rng).unwrap().to_vec();
    // Which rows of one key pair up under a tolerance is not defined, so that needs a unique key.
    let tolerance = (key == [ID] && rng.random_bool(0.5)).then_some(1);
    let hashes_case = rng.random();
    let local = HashMethod::Local { seed, for_keys_too: rng.random() };
    let setup = Setup {
        groups: if tolerance.is_none() && rng.random_bool(0.2) { vec![AMOUNT] } else { Vec::new() },
        key,
        ignore_case: rng.random(),
        hashes_case,
        tolerance,
        method: if hashes_case || rng.random() { HashMethod::Portable } else { local },
        buckets: *[None, Some(1), Some(3), Some(16)].choose(rng).unwrap(),
        want: *[Want::Keys(0), Want::Keys(3), Want::Rows(2), Want::Rows(usize::MAX)]
            .choose(rng)
            .unwrap(),
        memory_limit_bytes: *[32_000, 32 << 20].choose(rng).unwrap(),
        cuts: seed.is_multiple_of(3).then(|| vec![-10, 0, 15]),
        ..Setup::default()
    };
    let is_unique = tolerance.is_some();
    let names = [None, Some(""), Some("a"), Some("A"), Some("b|"), Some("B|"), Some("é")];
    let mut next_id = -20;
    let mut new_row = |rng: &mut StdRng| {
        next_id += if is_unique { rng.random_range(1..4) } else { rng.random_range(0..3) };
        Row {
            id: (is_unique || rng.random_bool(0.95)).then_some(next_id),
            name: names.choose(rng).unwrap().map(Into::into),
            amount: rng.random_range(0..4),
            in_window: true,
        }
    };
    let source: Vec<_> = (0..rng.random_range(0..60)).map(|_| new_row(rng)).collect();
    let mut target = Vec::new();
    for mut row in source.iter().cloned() {
        match rng.random_range(0..30) {
            0 => continue,
            1 => target.push(new_row(rng)),
            2 if !is_unique => target.push(row.clone()),
            3 | 4 => row.amount += rng.random_range(1..3),
            5 | 6 => row.name = row.name.map(|name| name.to_uppercase()),
            7 => row.name = None,
            _ => {}
        }
        target.push(row);
    }
    target.shuffle(rng);
    (setup, [source, target])
}

/// `missing`, `extra`, `changed` and `tolerated`, by a full join.
fn reference(setup: &Setup, tables: &Tables) -> [u64; 4] {
    let cells = |row: &Row| {
        let name = row
            .name
            .as_ref()
            .map(|name| if setup.ignore_case { name.to_lowercase() } else { name.clone() });
        [row.id.map(|id| id.to_string()), name, Some(row.amount.to_string())]
    };
    let key_fields = if setup.key.is_empty() { vec![ID, NAME, AMOUNT] } else { setup.key.clone() };
    let mut by_key = BTreeMap::<Vec<_>, [Vec<&Row>; 2]>::new();
    for (side, rows) in tables.iter().enumerate() {
        for row in rows {
            let key = key_fields.iter().chain(&setup.groups).map(|at| cells(row)[*at].clone());
            by_key.entry(key.collect()).or_default()[side].push(row);
        }
    }
    let [mut missing, mut extra, mut changed, mut tolerated] = [0; 4];
    for [mut source, mut target] in by_key.into_values() {
        source.retain(|row| {
            let equal = target.iter().position(|other| cells(other) == cells(row));
            equal.map(|at| target.remove(at)).is_none()
        });
        for (a, b) in source.iter().zip(&target) {
            let is_near = setup.tolerance.is_some_and(|most| (a.amount - b.amount).abs() <= most);
            *if is_near && cells(a)[NAME] == cells(b)[NAME] {
                &mut tolerated
            } else {
                &mut changed
            } += 1;
        }
        missing += source.len().saturating_sub(target.len()) as u64;
        extra += target.len().saturating_sub(source.len()) as u64;
    }
    [missing, extra, changed, tolerated]
}

#[tokio::test]
async fn the_account_is_that_of_a_full_join() {
    let mut seen = [0; 4];
    for seed in 0..SEEDS {
        let (setup, tables) = draw(seed);
        let expected = reference(&setup, &tables);
        let rows = tables.each_ref().map(|rows| rows.len() as u64);
        let total = setup.compare(tables).await.0.total();
        let found = [total.missing, total.extra, total.changed, total.tolerated];
        assert_eq!(
            (total.rows, found, total.unsettled),
            (rows, expected, 0),
            "seed {seed}: {setup:?}"
        );
        seen.iter_mut().zip(expected).for_each(|(seen, count)| *seen += count);
    }
    assert!(seen.iter().all(|count| *count > 20), "some class is hardly drawn: {seen:?}");
}

#[tokio::test]
async fn what_is_accepted_leaves_the_other_classes_and_nothing_else() {
    let mut seen = 0;
    for seed in 0..SEEDS {
        let (setup, tables) = draw(seed);
        let setup = Setup { want: Want::Rows(usize::MAX), groups: Vec::new(), ..setup };
        let (before, listed) = setup.compare(tables.clone()).await;
        let mut memory = setup.memory(tables);
        let mut list = AcceptList::new(&memory.fields, false);
        let lone = listed.into_iter().filter(|row| row.column_name.is_none()).step_by(2);
        let signed =
            lone.map(|row| list.add([row.kind, row.row_key, None, None, None, None])).count();
        let (before, after) =
            (before.total(), setup.run(&mut memory, Some(list)).await.unwrap().0.total());
        assert_eq!(
            (after.accepted, after.differences() + after.accepted, after.changed, after.rows),
            (signed as u64, before.differences(), before.changed, before.rows),
            "seed {seed}: {setup:?}"
        );
        seen += signed;
    }
    assert!(seen > 100);
}

#[tokio::test]
async fn any_split_into_ranges_gives_the_same_accounts_and_differences() {
    for seed in 0..SEEDS {
        let (setup, tables) = draw(seed);
        let setup = Setup { want: Want::Rows(usize::MAX), ..setup };
        let outcome = async |ranges| {
            let (diff, mut listed) =
                Setup { ranges, ..setup.clone() }.compare(tables.clone()).await;
            listed.sort_by_key(|row| format!("{row:?}"));
            (diff.accounts, listed)
        };
        assert_eq!(outcome(2 + seed % 5).await, outcome(1).await, "seed {seed}: {setup:?}");
    }
}

#[tokio::test]
async fn without_values_the_true_count_lies_within_what_is_unsettled() {
    for seed in 0..SEEDS {
        let (setup, tables) = draw(seed);
        let setup = Setup { may_read_values: false, ..setup };
        let [missing, extra, changed, _] = reference(&setup, &tables);
        let total = setup.compare(tables).await.0.total();
        let possible = total.differences()..=total.possible_differences();
        assert!(
            possible.contains(&(missing + extra + changed)),
            "seed {seed}: {total:?} {setup:?}"
        );
    }
}

#[tokio::test]
async fn an_audit_of_sound_hashes_agrees_with_them() {
    for seed in 0..SEEDS {
        let (setup, tables) = draw(seed);
        let setup = Setup { audit_rows: Some(1 + seed % 40), ..setup };
        let outcome = setup.run(&mut setup.memory(tables), None).await;
        assert_eq!(outcome.err(), None, "seed {seed}: {setup:?}");
    }
}

/// The rows of both sides whose key passes a test. The key is `(id, name)`, in any case.
fn rows_where(tables: &Tables, test: impl Fn(&(Option<i64>, Option<String>)) -> bool) -> Tables {
    let kept = |rows: &Vec<Row>| rows.iter().filter(|row| test(&key_of(row))).cloned().collect();
    tables.each_ref().map(kept)
}

fn key_of(row: &Row) -> (Option<i64>, Option<String>) {
    (row.id, row.name.as_ref().map(|name| name.to_lowercase()))
}

/// A draw in which no two rows of a side have the same `(id, name)`, which is its key.
fn draw_with_unique_keys(seed: u64) -> (Setup, Tables) {
    let (setup, mut tables) = draw(seed);
    for rows in &mut tables {
        let mut seen = BTreeSet::new();
        rows.retain(|row| seen.insert(key_of(row)));
    }
    (Setup { key: vec![ID, NAME], ignore_case: true, groups: Vec::new(), ..setup }, tables)
}

#[tokio::test]
async fn a_window_compares_just_the_keys_that_it_holds_on_either_side() {
    for seed in 0..SEEDS {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (setup, mut tables) = draw_with_unique_keys(seed);
        tables.iter_mut().flatten().for_each(|row| row.in_window = rng.random());
        let in_window: BTreeSet<_> =
            tables.iter().flatten().filter(|row| row.in_window).map(key_of).collect();
        let expected = reference(&setup, &rows_where(&tables, |key| in_window.contains(key)));
        let setup = Setup { has_window: true, ..setup };
        let total = setup.compare(tables).await.0.total();
        let found = [total.missing, total.extra, total.changed, total.tolerated];
        assert_eq!(found, expected, "seed {seed}: {setup:?}");
    }
}

#[tokio::test]
async fn under_recheck_each_difference_stays_or_is_in_flight() {
    let mut seen = 0;
    for seed in 0..SEEDS {
        let (setup, tables) = draw_with_unique_keys(seed);
        // Where the target has caught up, it holds the source's rows.
        let has_caught_up = |id: Option<i64>| id.is_some_and(|id| id % 2 == 0);
        let [copied, _] = rows_where(&tables, |(id, _)| has_caught_up(*id));
        let behind = rows_where(&tables, |(id, _)| !has_caught_up(*id));
        let later = [tables[0].clone(), [copied, behind[1].clone()].concat()];

        let setup = Setup { rechecks: true, hashes_case: false, tolerance: None, ..setup };
        let at_first: u64 = reference(&setup, &tables).iter().sum();
        let [missing, extra, changed, _] = reference(&setup, &behind);
        let mut memory = setup.memory(tables);
        memory.states.push(later);
        let total = setup.run(&mut memory, None).await.unwrap().0.total();
        assert_eq!(
            [total.missing, total.extra, total.changed, total.in_flight, total.unsettled],
            [missing, extra, changed, at_first - missing - extra - changed, 0],
            "seed {seed}: {setup:?}"
        );
        seen += total.in_flight;
    }
    assert!(seen > 100);
}
