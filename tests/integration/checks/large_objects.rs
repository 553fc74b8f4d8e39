//! An `oid` column is compared by the large objects that it names.

use crate::support::{Concord, Database, Kind, assert_contains};

/// The column's name is also that of a column of the catalog of large objects.
const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, oid oid);";

async fn differing_keys(concord: &Concord, options: &str) -> Vec<String> {
    let call = format!("reconcile_diff('a.t', 'b.t', {options})");
    concord.lines(&format!("SELECT DISTINCT row_key FROM {call} ORDER BY 1")).await
}

#[tokio::test]
async fn large_objects_are_compared_by_content_and_other_oids_by_number() {
    let source = "INSERT INTO t VALUES
        (1, lo_from_bytea(9001, 'same')), (2, lo_from_bytea(9002, 'renumbered')),
        (3, lo_from_bytea(9003, 'not copied')), (4, lo_from_bytea(9004, 'original')),
        (5, 77), (6, 78), (7, NULL), (8, lo_create(9008))";
    let target = "INSERT INTO t VALUES
        (1, lo_from_bytea(9001, 'same')), (2, lo_from_bytea(9102, 'renumbered')),
        (3, 9003), (4, lo_from_bytea(9004, 'altered')),
        (5, 77), (6, 79), (7, NULL), (8, 9008)";
    let a = Database::with(Kind::Postgres, &format!("{TABLE}{source}")).await;
    let b = Database::with(Kind::Postgres, &format!("{TABLE}{target}")).await;
    let concord = Concord::over(&[("a", &a), ("b", &b)]).await;
    let keys = |ids: &[u8]| ids.iter().map(|id| format!("{{\"id\":{id}}}")).collect::<Vec<_>>();
    for strategy in ["strategy => 'pushdown'", "strategy => 'stream'"] {
        assert_eq!(differing_keys(&concord, strategy).await, keys(&[3, 4, 6, 8]), "{strategy}");
    }
    let by_number = "mapping => 'oid::bigint = oid'";
    b.execute("ALTER TABLE t ALTER oid TYPE bigint").await;
    assert_eq!(differing_keys(&concord, by_number).await, keys(&[2, 6]));
    assert_eq!(concord.lines("SELECT oid + 1 FROM a.t WHERE id = 1").await, ["9002"]);
}

#[tokio::test]
async fn a_copy_without_any_large_object_fails_whatever_its_key() {
    let a = format!("{TABLE} INSERT INTO t VALUES (1, lo_from_bytea(9001, 'scan')), (2, 77)");
    let a = Database::with(Kind::Postgres, &a).await;
    let b = format!("{TABLE} INSERT INTO t VALUES (1, 9001), (2, 77)");
    let b = Database::with(Kind::Postgres, &b).await;
    let concord = Concord::over(&[("a", &a), ("b", &b)]).await;
    let counts = async |key: &str| {
        let sql = format!("SELECT * FROM reconcile_content('a.t', 'b.t', key => '{key}')");
        concord.row(&sql).await.counts()
    };
    assert_eq!(counts("id").await, (0, 0, 1));
    assert_eq!(counts("oid").await, (1, 1, 0));
    let cell = concord.row("SELECT * FROM reconcile_diff('a.t', 'b.t')").await;
    assert_contains(&cell["source_value"], &["large object with MD5"]);
    assert_eq!(&cell["target_value"], "9001");
    // No statement could bring the large object over, so none may change the row.
    let repair = concord.lines("SELECT statement FROM reconcile_repair('a.t', 'b.t')").await;
    assert!(repair.iter().all(|line| !line.starts_with("UPDATE")), "{repair:?}");

    b.execute("SELECT lo_from_bytea(9001, 'scan')").await;
    assert_eq!([counts("id").await, counts("oid").await], [(0, 0, 0); 2]);
}

#[tokio::test]
async fn a_large_object_equals_its_bytes_in_another_engine_and_not_its_number() {
    let rows = "(1, lo_from_bytea(9001, 'scan')), (2, lo_from_bytea(9002, 'photo'))";
    let a = Database::with(Kind::Postgres, &format!("{TABLE} INSERT INTO t VALUES {rows}")).await;
    let copies = "CREATE TABLE t (id int PRIMARY KEY, oid blob);
        INSERT INTO t VALUES (1, 'scan'), (2, 'phot');
        CREATE TABLE numbers (id int PRIMARY KEY, oid bigint);
        INSERT INTO numbers VALUES (1, 9001), (2, 9002)";
    let b = Database::with(Kind::Mysql, copies).await;
    let concord = Concord::over(&[("a", &a), ("b", &b)]).await;
    for strategy in ["strategy => 'pushdown'", "strategy => 'stream'"] {
        assert_eq!(differing_keys(&concord, strategy).await, ["{\"id\":2}"]);
    }
    let numbers = concord.row("SELECT * FROM reconcile_content('a.t', 'b.numbers')").await;
    assert_eq!(numbers.counts(), (0, 0, 2));
}
