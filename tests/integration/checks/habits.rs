//! Rows that a loader keeps on purpose are noticed, and the filter that a finding suggests leaves
//! out just those.

use tempfile::TempDir;

use crate::support::{Concord, Database, Kind, literal};

/// The finding on the extra or missing rows of `sides` that has a remark, and the status under its hint.
async fn remark_and_status(concord: &Concord, sides: &str) -> (String, String) {
    let sql = format!("SELECT * FROM reconcile_explain({sides}) WHERE hint LIKE '%filter%'");
    let finding = concord.row(&sql).await;
    let filtered = format!("SELECT * FROM reconcile_content({sides}, {})", &finding["hint"]);
    let (_, remark) = finding["summary"].split_once("; ").unwrap();
    (remark.into(), concord.row(&filtered).await["status"].into())
}

#[tokio::test]
async fn the_suggested_filter_makes_a_loaders_table_pass() {
    let rows: Vec<_> = (1..=30).map(|n| format!("({n}, 'name {n}')")).collect();
    let tables = format!(
        "CREATE TABLE t (id int PRIMARY KEY, name varchar(20));
         INSERT INTO t VALUES {};
         CREATE TABLE flagged (id int, name varchar(20), _fivetran_deleted boolean);
         INSERT INTO flagged SELECT id, name, CASE WHEN id > 9 THEN false END FROM t;
         INSERT INTO flagged VALUES (31, 'gone', true), (32, 'gone', true);
         CREATE TABLE stamped (id int, name varchar(20), deleted_at date);
         INSERT INTO stamped SELECT id, name, NULL FROM t;
         INSERT INTO stamped VALUES (31, 'gone', '2020-01-01');
         CREATE TABLE open_ended (id int, name varchar(20), dbt_valid_to date);
         INSERT INTO open_ended SELECT id, name, NULL FROM t;
         INSERT INTO open_ended SELECT id, 'old', '2020-01-01' FROM t WHERE id <= 4;
         CREATE TABLE far_ended (id int, name varchar(20), _valid_to date);
         INSERT INTO far_ended SELECT id, name, '9999-12-31' FROM t;
         INSERT INTO far_ended SELECT id, 'old', '2020-01-01' FROM t WHERE id <= 4;
         CREATE TABLE appended (id int, name varchar(20), _version int);
         INSERT INTO appended SELECT id, name, 2 FROM t;
         INSERT INTO appended SELECT id, 'old', 1 FROM t WHERE id <= 4;
         CREATE TABLE misleading (id int, name varchar(20), is_deleted boolean, _version int);
         INSERT INTO misleading SELECT id, name, id <= 2, 1 FROM t;
         INSERT INTO misleading VALUES (31, 'new', false, 1), (32, 'new', false, 1), (5, 'name 5', false, 1)",
        rows.join(", ")
    );
    for kind in [Kind::Postgres, Kind::Mysql, Kind::Sqlite] {
        let database = Database::with(kind, &tables).await;
        let concord = Concord::over(&[("db", &database)]).await;
        for (table, remark) in [
            ("flagged", "2 deleted rows, marked by _fivetran_deleted"),
            ("stamped", "1 deleted row, marked by deleted_at"),
            ("open_ended", "4 old versions, marked by dbt_valid_to"),
            ("far_ended", "4 old versions, marked by _valid_to"),
            ("appended", "several versions of a key, and _version tells the latest"),
        ] {
            let found = remark_and_status(&concord, &format!("'db.t', 'db.{table}'")).await;
            assert_eq!(found, (format!("the target keeps {remark}"), "pass".into()), "{kind:?}");
        }
        let backwards = "'db.stamped', 'db.t', ignore_columns => 'deleted_at'";
        let expected =
            ("the source keeps 1 deleted row, marked by deleted_at".into(), "pass".into());
        assert_eq!(remark_and_status(&concord, backwards).await, expected);
        for sides in
            ["'db.t', 'db.misleading'", "'db.t', 'db.stamped', mask_columns => 'deleted_at'"]
        {
            let hints = format!("SELECT DISTINCT hint FROM reconcile_explain({sides})");
            assert_eq!(concord.lines(&hints).await, ["NULL"], "{kind:?}: {sides}");
        }
    }
}

#[tokio::test]
async fn a_files_mark_is_read_however_it_is_spelled() {
    let folder = TempDir::new().unwrap();
    let file = |name: &str, text: String| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        literal(path.to_str().unwrap())
    };
    let source = file("source.csv", "id,name\n1,a\n2,b\n".into());
    let concord = Concord::new().await;
    for (no, yes) in [("false", "true"), ("0", "1"), ("N", "Y")] {
        let target =
            file(&format!("{yes}.csv"), format!("id,name,Deleted\n1,a,{no}\n2,b,\n3,c,{yes}\n"));
        let found = remark_and_status(&concord, &format!("{source}, {target}, key => 'id'")).await;
        assert_eq!(
            found,
            ("the target keeps 1 deleted row, marked by Deleted".into(), "pass".into())
        );
    }
}
