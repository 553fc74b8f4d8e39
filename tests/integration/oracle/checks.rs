//! Checks between PostgreSQL and Oracle, with the hash pushed down on both sides.

use super::Oracle;
use crate::migration::{Column, Migration, PUSHED, TableRow, Target};
use crate::support::assert_contains;

const TEXT: Column<'_> = Column("text", "VARCHAR2(40 CHAR)", "'?'");
const CLOB: Column<'_> = Column("text", "CLOB", "'?'");

impl Target for Oracle {
    async fn execute(&self, sql: &str) {
        Oracle::execute(self, sql);
    }

    async fn create_table(&self, columns: &str) -> String {
        self.create("TABLE", &format!("({})", columns.replacen("INT", "NUMBER(9)", 1)))
    }

    fn is_quick(&self) -> bool {
        false
    }

    async fn insert(&self, table: &str, rows: &[String]) {
        rows.iter().for_each(|row| self.execute(&format!("INSERT INTO {table} VALUES ({row})")));
    }
}

/// Each row has the cell `cell(id, column)`.
fn rows(count: usize, width: usize, cell: impl Fn(usize, usize) -> String) -> Vec<TableRow> {
    (0..count).map(|id| (id, (0..width).map(|at| Some(cell(id, at))).collect())).collect()
}

#[tokio::test]
async fn a_row_beyond_4000_bytes_is_hashed_whole() {
    let original = rows(3, 24, |id, at| format!("{id}{at}{}", "\"".repeat(390)));
    let mut copied = original.clone();
    copied[1].1[23].as_mut().unwrap().push('x');
    let (oracle, columns) = (Oracle::new(), [Column("varchar(400)", "VARCHAR2(400)", "'?'"); 24]);
    let migration = Migration::new(&oracle, &oracle.url, &columns, [&original, &copied]).await;
    let verdict = migration.content(PUSHED).await;
    assert_eq!((verdict.counts(), verdict.int("values_read")), ((0, 0, 1), 0));
}

#[tokio::test]
async fn a_long_lob_is_compared_to_its_end_with_or_without_the_grant() {
    let original = rows(2, 1, |_, _| "è".repeat(100));
    let oracle = Oracle::new();
    let migration = Migration::new(&oracle, &oracle.url, &[CLOB], [&original, &original]).await;
    let (table, concord) = (&migration.table, &migration.concord);
    let longer = oracle.create("TABLE", "(id NUMBER(9), c0 CLOB)");
    for _ in 0..9 {
        oracle.execute(&format!("UPDATE {table} SET c0 = c0 || c0"));
    }
    oracle.execute(&format!("INSERT INTO {longer} SELECT id, c0 FROM {table}"));
    oracle.execute(&format!("UPDATE {longer} SET c0 = c0 || 'x' WHERE id = 1"));

    let check = async |source: &str| {
        let sides = format!("'{source}.{table}', '{source}.{longer}', key => 'id'");
        concord.row(&format!("SELECT * FROM reconcile_content({sides})")).await
    };
    let verdict = check("dw").await;
    assert_eq!((verdict.counts(), verdict.int("values_read")), ((0, 0, 1), 0), "{verdict:?}");
    if let Some(url) = oracle.legacy_url() {
        concord.add_url("reader", &url, "").await;
        let verdict = check("reader").await;
        assert_eq!(verdict.counts(), (0, 0, 1));
        assert_contains(&verdict["notes"], &["hashed locally", "C0"]);
    }
}

#[tokio::test]
async fn empty_text_is_null_unless_the_check_is_strict() {
    let original = rows(2, 2, |id, _| " ".repeat(id));
    let (oracle, columns) = (Oracle::new(), [TEXT, Column("char(3)", "CHAR(3)", "'?'")]);
    let migration = Migration::new(&oracle, &oracle.url, &columns, [&original, &original]).await;
    let verdict = migration.content(PUSHED).await;
    assert_eq!((verdict.counts(), verdict.int("content_buckets")), ((0, 0, 0), 0));
    assert_contains(&verdict["notes"], &["NULL"]);
    assert_eq!(
        migration.content(&format!("{PUSHED}, normalize => 'strict'")).await.counts(),
        (0, 0, 1)
    );

    oracle.execute(&format!("DELETE FROM {} WHERE id = 0", migration.table));
    migration.repair(&oracle, "").await;
    assert_eq!(migration.content(PUSHED).await.counts(), (0, 0, 0));
}

#[tokio::test]
async fn a_date_with_a_time_of_day_differs_from_a_date() {
    let column = Column("date", "DATE", "TO_DATE('?', 'YYYY-MM-DD HH24:MI:SS')");
    let original = rows(2, 1, |_, _| "2030-01-02 00:00:00".into());
    let copied = rows(2, 1, |id, _| format!("2030-01-02 00:00:0{id}"));
    let oracle = Oracle::new();
    let migration = Migration::new(&oracle, &oracle.url, &[column], [&original, &copied]).await;
    assert_eq!(migration.differences(PUSHED).await, ["1|changed|c0"]);
}

#[tokio::test]
async fn a_repair_deletes_no_row_whose_children_would_go_with_it() {
    let oracle = Oracle::new();
    let original = oracle.table("id NUMBER(9) PRIMARY KEY", &["1"]);
    let copy = oracle.table("id NUMBER(9) PRIMARY KEY", &["1", "2", "3"]);
    oracle.table(&format!("parent_id NUMBER(9) REFERENCES {copy} (id) ON DELETE CASCADE"), &["2"]);
    let sql = format!(
        "SELECT row_key, statement IS NULL FROM reconcile_repair('ora.{original}', 'ora.{copy}')"
    );
    let steps = oracle.concord().await.lines(&sql).await;
    assert_eq!(steps, [r#"{"ID":2}|true"#, r#"{"ID":3}|false"#]);
}
