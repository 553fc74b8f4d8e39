//! A file that needs an option fails with that option as its hint, and passes with it.

use super::Desk;
use crate::support::{Database, Kind, assert_contains};

const NOTES: &str = r#"
    CREATE TABLE notes (id int PRIMARY KEY, body text, raw bytea, day date);
    INSERT INTO notes VALUES (1, E'tab\there\r\nand a \\ there', '\x00ff5c', '2026-01-31'),
      (2, '', '\x', NULL), (3, NULL, NULL, '2026-03-04'), (4, '"quoted"', '\x01', NULL),
      (5, '\N', '\x02', NULL);"#;

/// What `COPY notes TO STDOUT` writes.
const COPIED: &str = "1\ttab\\there\\r\\nand a \\\\ there\t\\\\x00ff5c\t2026-01-31\n\
                      2\t\t\\\\x\t\\N\n\
                      3\t\\N\t\\N\t2026-03-04\n\
                      4\t\"quoted\"\t\\\\x01\t\\N\n\
                      5\t\\\\N\t\\\\x02\t\\N\n";

impl Desk {
    /// Fails unless each finding has `hint`, and the check passes with it.
    pub(super) async fn needs(&self, arguments: &str, hint: &str) {
        assert_eq!(&self.content(arguments).await["status"], "fail", "{arguments}");
        let sql = format!("SELECT DISTINCT hint FROM reconcile_explain({arguments})");
        assert_eq!(self.concord.lines(&sql).await, [hint], "{arguments}");
        self.same(&format!("{arguments}, {hint}")).await;
    }
}

#[tokio::test]
async fn the_text_of_copy_is_read_with_its_escapes() {
    let desk = Desk::with_postgres(NOTES).await;
    let sides = format!("'pg.notes', {}", desk.write("notes.txt", COPIED));
    desk.refuses(&sides, &["header_row => 0", "quoting => 'copy'"]).await;
    desk.needs(&format!("{sides}, header_row => 0"), "quoting => 'copy'").await;
    desk.same(&format!("{sides}, quoting => 'copy'")).await;

    let named = desk.write("named.tsv", format!("id\tbody\traw\tday\n{COPIED}"));
    desk.needs(&format!("'pg.notes', {named}"), "quoting => 'copy'").await;
    for same in [format!("{COPIED}\\.\n"), COPIED.replace('\n', "\r\n")] {
        desk.same(&format!("'pg.notes', {}, quoting => 'copy'", desk.write("t.txt", same))).await;
    }
    // It tells NULL from the empty text.
    let swapped = desk.write("t.txt", COPIED.replace("2\t\t", "2\t\\N\t"));
    let differences = desk.differences(&format!("'pg.notes', {swapped}, quoting => 'copy'")).await;
    assert_eq!(differences, ["changed|{\"id\":2}|body||NULL"]);

    // As MySQL's INTO OUTFILE writes it.
    desk.write("out.txt", "1\ta\\\tb\\\nc\\012\n2\t\"d\r\n3\t\\N\n");
    let rows = desk.select("out.txt?quoting=copy").await;
    assert_eq!(rows, ["1|a\tb\nc\u{0}12", "2|\"d\r", "3|NULL"]);
}

#[tokio::test]
async fn a_quoting_that_raises_no_error_is_a_hint() {
    let desk = Desk::with_postgres(
        r#"CREATE TABLE paths (id int PRIMARY KEY, v text); INSERT INTO paths VALUES (1, 'C:\a, b');
           CREATE TABLE said (id int PRIMARY KEY, v text); INSERT INTO said VALUES (1, '"Hi"');
           CREATE TABLE gaps (id int PRIMARY KEY, v int); INSERT INTO gaps VALUES (1, NULL)"#,
    )
    .await;
    for (table, name, content, hint) in [
        ("paths", "t.csv", "id,v\n1,\"C:\\\\a, b\"\n", "quoting => 'backslash'"),
        ("said", "t.tsv", "id\tv\n1\t\"Hi\"\n", "quoting => 'none'"),
        ("gaps", "t.tsv", "id\tv\n1\t\\N\n", "quoting => 'copy'"),
        ("gaps", "t.tsv", "id\tv\tpath\n1\t\\N\tC:\\dir\n", "null_text => ['\\N']"),
        ("gaps", "t.csv", "id,v\n1,NULL\n", "null_text => ['NULL']"),
        ("gaps", "t.csv", "id,v\n1,\\N\n", "null_text => ['\\N']"),
    ] {
        desk.needs(&format!("'pg.{table}', {}", desk.write(name, content)), hint).await;
    }
    // The check's option would hold for both files.
    desk.write("t.tsv", "id\tv\n1\t\"Hi\"\n");
    let sides =
        format!("{}, '{}", desk.write("a.csv", "id,v\n1,\"\"\"Hi\"\"\"\n"), desk.path("t.tsv"));
    let sql = format!("SELECT hint, summary FROM reconcile_explain({sides}', key => 'id')");
    assert_contains(&desk.concord.lines(&sql).await[0], &["NULL|", "?quoting=none"]);
    desk.same(&format!("{sides}?quoting=none'")).await;
    desk.refuses(&format!("{sides}?quoting=odd'"), &["quoting must be"]).await;
}

#[tokio::test]
async fn bytes_are_read_in_their_format() {
    let desk = Desk::with_postgres(
        r"CREATE TABLE t (id int PRIMARY KEY, v bytea);
          INSERT INTO t VALUES (1, '\xdeadbeefff'), (2, '\x6162'), (3, NULL)",
    )
    .await;
    let sides = |cells: [&str; 2]| {
        let [first, second] = cells;
        format!("'pg.t', {}", desk.write("t.csv", format!("id,v\n1,{first}\n2,{second}\n3,\n")))
    };
    for cells in [["3q2+7/8=", "YWI="], ["3q2-7_8", "YWI"], ["\"3q2+\n7/8=\"", "YWI="]] {
        desk.needs(&sides(cells), "binary_format => 'base64'").await;
    }
    desk.needs(&sides(["DEADBEEFFF", "6162"]), "binary_format => 'hex'").await;
    for cells in [["\\xdeadbeefff", "0x6162"], ["\\xDE\\xAD\\xBE\\xEF\\xFF", "ab"]] {
        desk.same(&sides(cells)).await;
    }
    desk.same(&sides([r"b'\xde\xad\xbe\xef\xff'", "b'ab'"])).await;
    let changed = format!("{}, binary_format => 'base64'", sides(["3q2+7/4=", "!"]));
    assert_eq!(desk.content(&changed).await.counts(), (0, 0, 2));
}

#[tokio::test]
async fn counts_since_1970_are_read_with_their_unit() {
    let desk = Desk::with_postgres(
        "CREATE TABLE t (id int PRIMARY KEY, at timestamp);
         INSERT INTO t VALUES (1, '2023-11-14 22:13:20.25'), (2, '1969-12-31 23:59:58.5'),
           (3, '2026-01-31'), (4, NULL)",
    )
    .await;
    for (unit, [recent, old]) in [
        ("seconds", ["1700000000.25", "-1.5"]),
        ("milliseconds", ["1700000000250", "-1500"]),
        ("microseconds", ["1700000000250000", "-1500000"]),
    ] {
        let sqlite = Database::with(
            Kind::Sqlite,
            &format!(
                "CREATE TABLE t (id int PRIMARY KEY, at DATETIME);
                 INSERT INTO t VALUES (1, {recent}), (2, {old}), (3, '2026-01-31 00:00:00'), (4, NULL)"
            ),
        )
        .await;
        desk.concord.add_source(unit, &sqlite).await;
        let rows = format!(
            r#"{{"id": 1, "at": {recent}}} {{"id": 2, "at": {old}}} {{"id": 3, "at": "2026-01-31"}} {{"id": 4}}"#
        );
        for side in [format!("'{unit}.t'"), desk.write("t.jsonl", rows)] {
            let hint = format!("date_format => ['at = epoch_{unit}']");
            desk.needs(&format!("'pg.t', {side}"), &hint).await;
            desk.same(&format!("{side}, 'pg.t', date_format => 'epoch_{unit}'")).await;
        }
        sqlite.execute("UPDATE t SET at = at + 1 WHERE id = 1").await;
        let sides = format!("'pg.t', '{unit}.t', date_format => 'epoch_{unit}'");
        assert_eq!(desk.content(&sides).await.counts(), (0, 0, 1));
    }
}
