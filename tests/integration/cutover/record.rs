//! The record of a run has all that an auditor asks for, as plain HTML.

use crate::support::{Database, Kind, assert_contains, literal, run_concord};

#[tokio::test]
async fn diff_and_check_write_the_whole_record() {
    let tables: String =
        (1..=30).map(|n| format!("CREATE TABLE t{n} (id int PRIMARY KEY);")).collect();
    let orders =
        "CREATE TABLE orders (id int PRIMARY KEY, name varchar(9), secret int, loaded int)";
    let view = "CREATE VIEW ids AS SELECT id FROM orders";
    let original = format!(
        "{tables}{orders}; {view}; CREATE TABLE logs (id int); INSERT INTO orders VALUES (1, '<b>', 71717, 1)"
    );
    let copy = format!("{tables}{orders}; {view}; INSERT INTO orders VALUES (1, 'Bo', 82828, 2)");
    let (pg, lite) = tokio::join!(
        Database::with(Kind::Postgres, &original),
        Database::with(Kind::Sqlite, &copy)
    );
    let folder = tempfile::TempDir::new().unwrap();
    let [list, script] =
        ["known.csv", "check.sql"].map(|name| folder.path().join(name).display().to_string());
    let known = "kind,row_key,column_name,source_value,target_value,source_table\n\
        changed,\"{\"\"id\"\":1}\",name,<b>,Bo,source.orders\n\
        changed,\"{\"\"id\"\":1}\",secret,71717,82828,source.orders\n";
    std::fs::write(&list, known).unwrap();
    let sql = format!(
        "CREATE SOURCE source FROM {}; CREATE SOURCE target FROM {};
         SELECT * FROM reconcile_all('source', 'target', accept => '{list}', ignore_columns => 'loaded',
           mask_columns => 'secret', ignore_tables => 'logs'); SELECT 1",
        literal(&pg.url),
        literal(&lite.url)
    );
    std::fs::write(&script, sql).unwrap();
    let flags = [
        "--accept",
        &list,
        "--ignore-columns=loaded",
        "--mask-columns=secret",
        "--ignore-tables=logs",
    ];
    let diff = [&["diff", &pg.url, &lite.url][..], &flags].concat();
    let cutover = [&diff[..], &["--cutover", "--recheck=1ms"]].concat();
    for (arguments, remark) in [
        (diff, "Structure: keys"),
        (cutover, "Not compared: source.logs. This holds only under the options \"accept\", "),
        (vec!["check", &script], "statement 4: it gives no status"),
    ] {
        let page =
            run_concord(&[&arguments[..], &["--format=html"]].concat()).await.exits(0).stdout;
        assert!(page.starts_with("<!doctype html>"), "{:?}", page.lines().next());
        assert!(![&pg.password(), "71717", "82828", "<b>"].iter().any(|text| page.contains(text)));
        let (_, record) = page.split_once("<section id=\"record\">").unwrap();
        let (record, _) = record.split_once("</section>").unwrap();
        assert_contains(
            record,
            &[&pg.name, "<td>PostgreSQL 1", "<td>sqlite</td><td>3.", "source: transactions "],
        );
        assert_contains(
            record,
            &["ignore_columns: loaded", "<td>'&lt;b&gt;'</td><td>'Bo'</td>", "'***'"],
        );
        assert_contains(
            record,
            &["the source's columns loaded", "left out by ignore_tables", remark],
        );
        assert_contains(record, &["<td>source.ids</td><td>The rows of this view.</td>"]);
        assert!((1..=30).all(|n| record.contains(&format!("<td>source.t{n} → target.t{n}</td>"))));
    }
}
