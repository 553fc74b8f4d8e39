//! One small case for each step of the algorithm.

use std::sync::atomic::Ordering;

use concord_error::ErrorKind;

use super::*;
use crate::note::Note;
use crate::read::Buckets;

fn hundred_rows() -> Vec<Row> {
    (1..=100).map(|id| row(id, "a", id)).collect()
}

/// Row 3 is missing, row 101 is extra, and row 50 has another amount.
fn with_faults() -> Tables {
    let mut target = hundred_rows();
    target[49].amount += 1;
    target.remove(2);
    target.push(row(101, "a", 0));
    [hundred_rows(), target]
}

#[tokio::test]
async fn each_difference_is_listed_in_the_order_of_the_keys() {
    let (diff, listed) = Setup::default().compare(with_faults()).await;
    assert_eq!((diff.total().rows, counts(&diff)), ([100, 100], [1, 1, 1]));
    let listed: Vec<_> = listed
        .iter()
        .map(|row| [&row.kind, &row.row_key].map(|cell| cell.as_deref().unwrap()))
        .collect();
    assert_eq!(
        listed,
        [["missing", r#"{"id":3}"#], ["changed", r#"{"id":50}"#], ["extra", r#"{"id":101}"#]]
    );
}

#[tokio::test]
async fn values_are_read_only_for_the_rows_that_need_them() {
    let values_read = async |setup: Setup, tables| {
        let mut memory = setup.memory(tables);
        setup.run(&mut memory, None).await.unwrap();
        memory.values_read.load(Ordering::Relaxed)
    };
    let counts_only = Setup { want: Want::Keys(0), ..Setup::default() };
    assert_eq!(values_read(Setup::default(), [hundred_rows(), hundred_rows()]).await, 0);
    assert_eq!(values_read(counts_only.clone(), with_faults()).await, 0);
    assert_eq!(values_read(Setup { tolerance: Some(1), ..counts_only }, with_faults()).await, 2);
    assert_eq!(values_read(Setup::default(), with_faults()).await, 4);
}

#[tokio::test]
async fn a_row_that_is_there_twice_does_not_cancel_itself() {
    let once = vec![row(1, "a", 1)];
    let thrice = vec![row(1, "a", 1); 3];
    let (diff, listed) = Setup::default().compare([once, thrice]).await;
    assert_eq!(counts(&diff), [0, 2, 0]);
    assert!(listed.iter().all(|row| row.cause.as_deref() == Some("duplicate")), "{listed:?}");
}

#[tokio::test]
async fn a_tolerated_row_has_a_class_of_its_own() {
    let (diff, _) = Setup { tolerance: Some(1), ..Setup::default() }.compare(with_faults()).await;
    assert_eq!((counts(&diff), diff.total().tolerated), ([1, 1, 0], 1));
}

#[tokio::test]
async fn without_values_a_row_that_a_rule_might_accept_is_unsettled() {
    let setup = Setup { tolerance: Some(1), may_read_values: false, ..Setup::default() };
    let mut memory = setup.memory(with_faults());
    let (diff, _) = setup.run(&mut memory, None).await.unwrap();
    assert_eq!((counts(&diff), diff.total().unsettled), ([1, 1, 0], 1));
    assert_eq!(memory.values_read.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn an_accepted_difference_is_excused_once() {
    let setup = Setup::default();
    let mut memory = setup.memory([vec![row(1, "a", 1); 2], Vec::new()]);
    let mut list = AcceptList::new(&memory.fields, false);
    for key in [r#"{ "id": 1 }"#, r#"{"id":9}"#] {
        list.add([Some("missing".into()), Some(key.into()), None, None, None, None]);
    }
    let (diff, _) = setup.run(&mut memory, Some(list)).await.unwrap();
    assert_eq!((counts(&diff), diff.total().accepted), ([1, 0, 0], 1));
    assert_eq!(diff.notes, [Note::UnusedAccepts { rows: 1 }]);
}

#[tokio::test]
async fn a_row_that_has_left_the_window_on_one_side_is_looked_for_outside_it() {
    let mut tables = with_faults();
    tables[1][0].in_window = false;
    let (diff, _) = Setup { has_window: true, ..Setup::default() }.compare(tables).await;
    assert_eq!((diff.total().rows, counts(&diff)), ([100, 99], [1, 1, 1]));
}

#[tokio::test]
async fn recheck_clears_the_rows_that_were_only_late() {
    let setup = Setup { rechecks: true, ..Setup::default() };
    let mut memory = setup.memory(with_faults());
    let mut later = with_faults();
    later[1].push(row(3, "a", 3));
    memory.states.push(later);
    let (diff, _) = setup.run(&mut memory, None).await.unwrap();
    assert_eq!((counts(&diff), diff.total().in_flight), ([0, 1, 1], 1));
}

/// The account under `recheck` of two tables whose state at each look is `state(look)`.
async fn rechecked(key: usize, state: impl Fn(i64) -> Tables) -> (Diff, Vec<Difference>) {
    let setup = Setup { rechecks: true, key: vec![key], ..Setup::default() };
    let mut memory = setup.memory(state(0));
    memory.states.extend((1..10).map(state));
    setup.run(&mut memory, None).await.unwrap()
}

#[tokio::test]
async fn a_busy_row_is_in_flight_only_once_the_target_holds_a_state_of_the_source() {
    let behind_by = async |lag: i64| {
        let state = |look| [vec![row(1, "a", 10 * look)], vec![row(1, "a", 10 * look - lag)]];
        let total = rechecked(ID, state).await.0.total();
        [total.differences(), total.in_flight, total.unsettled]
    };
    assert_eq!(behind_by(20).await, [0, 1, 0]);
    assert_eq!(behind_by(5).await, [0, 0, 1]);
}

#[tokio::test]
async fn a_steady_wrong_cell_of_a_busy_row_is_a_difference() {
    let state = |look| [vec![row(1, "right", look)], vec![row(1, "wrong", look - 1)]];
    let (diff, listed) = rechecked(ID, state).await;
    assert_eq!((counts(&diff), diff.total().unsettled), ([0, 0, 1], 0));
    let columns: Vec<_> = listed.iter().map(|cell| cell.column_name.as_deref()).collect();
    assert_eq!(columns, [Some("name")]);
}

#[tokio::test]
async fn a_wrong_row_does_not_hide_behind_a_busy_one_with_its_key() {
    let state = |look| {
        [
            vec![row(1, "a", 7), row(2, "a", 100 + look)],
            vec![row(1, "a", 8), row(2, "a", 99 + look)],
        ]
    };
    let total = rechecked(NAME, state).await.0.total();
    assert_eq!((total.in_flight, total.possible_differences()), (0, 2));
}

#[tokio::test]
async fn rows_that_leave_the_source_without_reaching_the_target_are_unsettled() {
    let state = |look| [vec![row(look, "job", 0)], Vec::new()];
    let (diff, _) = rechecked(ID, state).await;
    assert_eq!((diff.total().in_flight, diff.total().unsettled), (0, 1));
    assert_eq!(diff.notes, [Note::Vanished { rows: 1 }]);
}

#[tokio::test]
async fn rows_that_change_under_a_snapshot_are_an_error() {
    let setup = Setup::default();
    let mut memory = setup.memory(with_faults());
    memory.after_scan = Some([hundred_rows(), hundred_rows()]);
    let error = setup.run(&mut memory, None).await.err().unwrap();
    assert_eq!(error.kind, ErrorKind::DataChanged);
    assert!(error.message.starts_with("target: "), "{error}");

    // With no snapshot, the later reading stands, and a note says why it may be off.
    memory.is_steady = false;
    let (diff, _) = setup.run(&mut memory, None).await.unwrap();
    assert_eq!(counts(&diff), [0; 3]);
    assert!(diff.notes.contains(&Note::NoSnapshot(concord_canon::TARGET)));
}

#[tokio::test]
async fn an_audit_catches_hashes_that_hide_a_difference() {
    let setup = Setup { audit_rows: Some(1000), ..Setup::default() };
    let mut target = hundred_rows();
    target[49].amount += 1;
    let mut memory = setup.memory([hundred_rows(), target]);
    assert_eq!(counts(&setup.run(&mut memory, None).await.unwrap().0), [0, 0, 1]);

    memory.as_hashed = Some([hundred_rows(), hundred_rows()]);
    let error = setup.run(&mut memory, None).await.err().unwrap();
    assert!(error.detail.unwrap().contains(r#"Row {"id":50} is changed"#));
}

#[tokio::test]
async fn a_far_outlier_does_not_put_all_other_keys_in_one_bucket() {
    let rows: Vec<_> = hundred_rows().into_iter().chain([row(1 << 50, "a", 0)]).collect();
    let (diff, _) = Setup::default().compare([rows.clone(), rows]).await;
    assert_eq!(diff.accounts.len(), 8);
}

#[tokio::test]
async fn after_a_range_of_many_differences_the_drill_reads_parts_of_buckets() {
    let source: Vec<_> = (0..2048).map(|id| row(id, "a", 0)).collect();
    let target: Vec<_> = (0..2048).map(|id| row(id, "a", i64::from(id % 64 == 5))).collect();
    for cuts in [None, Some(vec![512, 1024, 1536])] {
        let digests_read = async |ranges| {
            let sparse = |rows: &[Row]| -> Vec<Row> {
                rows.iter()
                    .filter(|row| cuts.is_none() || row.id.unwrap() % 512 < 192)
                    .cloned()
                    .collect()
            };
            let setup = Setup { buckets: Some(32), cuts: cuts.clone(), ranges, ..Setup::default() };
            let mut memory = setup.memory([sparse(&source), sparse(&target)]);
            let (diff, _) = setup.run(&mut memory, None).await.unwrap();
            (diff.accounts, memory.digests_read.into_inner())
        };
        let (accounts, whole) = digests_read(1).await;
        let (same, in_parts) = digests_read(4).await;
        assert_eq!(same, accounts);
        assert!(in_parts < whole / 2, "{in_parts} of {whole}");
    }
}

#[test]
fn the_pieces_of_a_range_cover_each_of_its_buckets_once() {
    for (count, pieces) in [(1, 1), (1, 4), (7, 3), (8, 8), (100, 7)] {
        let buckets = Buckets::Hashed(count);
        for whole in [KeyRange::ALL, KeyRange { first: count as i32 / 2, last: count as i32 - 1 }] {
            let split = whole.split(&buckets, pieces);
            assert!(split.len() as u64 <= pieces);
            let covered = split.iter().flat_map(|piece| piece.buckets(&buckets));
            assert!(covered.eq(whole.buckets(&buckets)), "{whole:?} as {split:?}");
        }
    }
}
