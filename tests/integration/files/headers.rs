//! What lies above, below and beside a file's table is never dropped on a guess.

use super::{Desk, PEOPLE};
use crate::support::assert_contains;

#[tokio::test]
async fn only_a_plain_title_may_differ_between_two_files() {
    let desk = Desk::new().await;
    let plain = desk.write("plain.csv", PEOPLE);
    let titled = desk.write("titled.csv", format!("People\n\nOf May\nBy HR,,,,\n\n{PEOPLE}"));
    assert_contains(&desk.same(&format!("{plain}, {titled}")).await, &["the header is line 6"]);
    for above in ["a\nb\nc\nTotal 10\n", "Total:,10\n", "# a\n# b\n# c\n# 10\n\n"] {
        let ten = desk.write("ten.csv", format!("{above}{PEOPLE}"));
        let same = desk.write("same.csv", format!("{above}{PEOPLE}"));
        let other = desk.write("other.csv", format!("{}{PEOPLE}", above.replace("10", "99")));
        let hint = format!("header_row => {}", above.lines().count() + 1);
        desk.same(&format!("{ten}, {same}")).await;
        desk.refuses(&format!("{ten}, {other}"), &["more than a title", &hint]).await;
        desk.refuses(&format!("{plain}, {other}"), &["other.csv", &hint]).await;
        desk.same(&format!("{ten}, {other}, {hint}")).await;
        desk.refuses_to_select("ten.csv", &["more than a title", &hint]).await;
    }
}

#[tokio::test]
async fn the_first_values_of_one_column_are_no_title() {
    let desk = Desk::with_postgres(
        "CREATE TABLE t (name text); INSERT INTO t VALUES ('a'), ('x;y'), ('z;w')",
    )
    .await;
    for early in [4, 20, 150] {
        let [a, b] = ["a", "b"].map(|letter| {
            let first: String = (0..early).map(|n| format!("{letter}{n}\n")).collect();
            desk.write(&format!("{letter}.csv"), format!("name\n{first}{}", "x;y\n".repeat(200)))
        });
        desk.never_passes(&format!("{a}, {b}")).await;
        let all = desk.content(&format!("{a}, {b}, header_row => 1")).await;
        assert_eq!(all.counts(), (early, early, 0));
    }
    desk.same(&format!("'pg.t', {}", desk.write("t.csv", "name\na\nx;y\nz;w\n"))).await;
}

#[tokio::test]
async fn a_typed_partners_names_settle_where_the_header_is() {
    let desk = Desk::with_postgres("").await;
    for above in [
        "People, \"by id\"\n\n".to_owned(),
        "# From: HR\nDate:,2026-01-01\n".into(),
        "Who,,,What,\n".into(),
        "Bank,Branch,Account,From,To\nACME,Oslo,4711,May,June\n\n".into(),
        "12345\n".into(),
        "A remark; and more\n".repeat(150),
    ] {
        let file = desk.write("in/people.csv", format!("{above}{PEOPLE}"));
        let note = format!("the header is line {}", above.lines().count() + 1);
        assert_contains(&desk.same(&format!("'pg.people', {file}")).await, &[&note]);
        desk.same(&format!("{file}, 'pg.people'")).await;
    }
    desk.concord.add_url("inbox", &desk.path("in"), "").await;
    let all = "SELECT DISTINCT status FROM reconcile_all('pg', 'inbox')";
    assert_eq!(desk.concord.lines(all).await, ["pass"]);

    let renamed = PEOPLE.replace("full_name,code,amount,born", "a,b,c,d");
    let file = desk.write("renamed.csv", format!("Date:,May\n{renamed}"));
    let mapping = "['full_name = a', 'code = b', 'amount = c', 'born = d']";
    desk.same(&format!("'pg.people', {file}, mapping => {mapping}")).await;

    // As `sort` leaves it.
    for row in [
        "4,Ann,001,1.00,2026-01-01",
        "4,,,,",
        "4,Ann,001,1.00 CR,2026-01-01",
        "4,Ann,001,1.00,pending",
        "Ann,1.00,2026-01-01",
    ] {
        let sorted = desk.write("sorted.csv", format!("{row}\n{PEOPLE}"));
        desk.refuses(&format!("'pg.people', {sorted}"), &["line 1 looks like data"]).await;
    }
    let pending = "Pending\nDay,Who,Sum\n2026-01-02,Eve,9.00\n2026-01-03,Eve,19.00\n\nBooked\n";
    let statement = desk.write("statement.csv", format!("{pending}{PEOPLE}"));
    desk.refuses(&format!("'pg.people', {statement}"), &["line 3 looks like data"]).await;
}

#[tokio::test]
async fn first_lines_that_may_be_data_must_not_differ_as_names_may() {
    let desk = Desk::new().await;
    let a = desk.write("a.csv", "Ann,NEW YORK\nBob,Oslo\n");
    for first in ["ann,new_york", "Ann,NEW  YORK", "Ann ,NEW YORK"] {
        let b = desk.write("b.csv", format!("{first}\nBob,Oslo\n"));
        desk.refuses(&format!("{a}, {b}"), &["first lines", "header_row => 0"]).await;
        assert_eq!(desk.content(&format!("{a}, {b}, header_row => 0")).await.counts(), (1, 1, 0));
        desk.same(&format!("{a}, {b}, header_row => 1")).await;
    }
    let moved =
        desk.content(&format!("{a}, {}", desk.write("b.csv", "Ann,Rome\nBob,Oslo\n"))).await;
    assert_eq!(&moved["status"], "fail");
    assert_contains(&moved["notes"], &["header_row => 0"]);
    let [ann, zed] = ["Ann", "Zed"]
        .map(|name| desk.write(&format!("{name}.csv"), format!("{name},\nBob,Oslo\nCy,Rome\n")));
    desk.refuses(&format!("{ann}, {zed}"), &["more than a title"]).await;
    let [upper, lower] = ["Name,CITY", "name,city"].map(|names| {
        desk.write(&format!("{}.csv", &names[..1] == "N"), format!("{names}\nBob,Oslo\n"))
    });
    desk.same(&format!("{upper}, {lower}, key => 'name'")).await;
    let [upper, lower] = ["Ann,n/a", "ann,n/a"].map(|first| {
        desk.write(&format!("{}.csv", &first[..1] == "A"), format!("{first}\nBob,5\n"))
    });
    desk.refuses(&format!("{upper}, {lower}"), &["header_row => 0"]).await;
}

#[tokio::test]
async fn columns_without_a_header_pair_by_position() {
    let desk = Desk::with_postgres(
        "CREATE TABLE words (name text PRIMARY KEY, city text);
         INSERT INTO words VALUES ('Ann', 'Rome'), ('Bob', 'Oslo')",
    )
    .await;
    let rows = PEOPLE.split_once('\n').unwrap().1;
    let bare = desk.write("bare.csv", rows);
    desk.refuses(&format!("'pg.people', {bare}"), &["header_row => 0"]).await;
    desk.same(&format!("'pg.people', {bare}, header_row => 0")).await;
    desk.same(&format!("{bare}, 'pg.people', header_row => 0, key => 'id'")).await;
    desk.same(&format!(
        "{}, '{}?header_row=0'",
        desk.write("t.csv", PEOPLE),
        desk.path("bare.csv")
    ))
    .await;
    let changed = desk.write("changed.csv", rows.replace("007", "7"));
    assert_eq!(
        desk.differences(&format!("'pg.people', {changed}, header_row => 0")).await,
        ["changed|{\"id\":1}|code|007|7"]
    );

    let words = format!("'pg.words', {}", desk.write("words.csv", "Ann,Rome\nBob,Oslo\n"));
    desk.refuses(&words, &["header_row => 0"]).await;
    desk.refuses(&format!("{words}, key => 'name'"), &["header_row => 0"]).await;
    desk.same(&format!("{words}, header_row => 0")).await;

    let wide = format!(
        "'pg.words', {}, header_row => 0",
        desk.write("wide.csv", "Ann,x,Rome\nBob,y,Oslo\n")
    );
    desk.refuses(&wide, &["the source has 2 and the target has 3", "ignore_columns"]).await;
    desk.same(&format!("{wide}, ignore_columns => 'column_2'")).await;
}

#[tokio::test]
async fn a_footer_is_an_error_until_footer_rows_leaves_it_out() {
    let desk = Desk::with_postgres("").await;
    for (footer, rows) in [
        ("End of statement\n", 1),
        ("\nTotal,1234.25\n\n\n", 1),
        ("Total,1234.25\n\n\"ACME\" bank", 3),
    ] {
        let sides = format!("'pg.people', {}", desk.write("t.csv", format!("{PEOPLE}{footer}")));
        let hint = format!("footer_rows => {rows}");
        desk.refuses(&sides, &[&hint]).await;
        assert_contains(&desk.same(&format!("{sides}, {hint}")).await, &["at the end left out"]);
        assert_eq!(desk.select(&format!("t.csv?footer_rows={rows}")).await.len(), 3);
    }
    let padded = format!("'pg.people', {}", desk.write("t.csv", format!("{PEOPLE}Total,,,,\n")));
    let row = desk.content(&padded).await;
    assert_eq!(row.counts(), (0, 1, 0));
    assert_contains(&row["notes"], &["footer_rows"]);

    for rows in ["1,a\n2\n3,c\n", "1,a\n2,b\n\"3,c\n"] {
        let torn = desk.write("torn.csv", format!("id,name\n{rows}"));
        let error = desk.concord.error(&format!("SELECT * FROM {torn}")).await;
        assert!(!error.hint.unwrap().contains("footer_rows"), "{rows}");
    }
    let torn = desk.write("torn.csv", "id,name\n1,a\n2\n3,c\n");
    desk.refuses(&format!("{torn}, {torn}, footer_rows => 4"), &["footer_rows is 4"]).await;
}

#[tokio::test]
async fn a_late_row_is_read_as_an_early_one() {
    let desk = Desk::new().await;
    for (name, header, usual, odd, expected) in [
        ("t.csv", "id,v", "1,a", r#"2,"say \"hi\", ok""#, Ok(r#"2|say "hi", ok"#)),
        ("t.csv", "id,v", "1,a", r#"2,"a\", b""#, Ok(r#"2|a", b"#)),
        ("t.tsv", "id\tv", "1\ta", "2\t\"Hi\" she said", Ok("2|\"Hi\" she said")),
        ("t.csv", "id,v,", "1,a,", "2,b,c", Ok("2|b|c")),
        ("t.csv", "n", "1", "2,5", Ok("2.5")),
        ("t.csv", "id,v;w", "1,a;b", "2,c;d;e", Ok("2|c;d;e")),
        ("t.csv", "id,v", "1,a", "2,b,", Err("it has 3 cells, but the header has 2")),
        ("t.csv", "id,v", "1,a", "2,\"Hi\" she said", Err("quoting => 'none'")),
    ] {
        for before in [0, 148, 40_000] {
            let rows = format!("{usual}\n").repeat(before);
            desk.write(name, format!("{header}\n{rows}{odd}\n{usual}\n"));
            match expected {
                Ok(row) => {
                    let sql =
                        format!("SELECT * FROM '{}' ORDER BY 1 DESC LIMIT 1", desk.path(name));
                    assert_eq!(desk.concord.lines(&sql).await, [row], "{odd} after {before}");
                }
                Err(part) => {
                    desk.refuses_to_select(name, &[part, &format!("line {}", before + 2)]).await;
                }
            }
        }
    }
}
