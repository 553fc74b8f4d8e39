//! Numbers and dates, as people write them.

use super::Desk;
use crate::support::assert_contains;

/// A file with a column `v` of these cells, which have `|` between them.
fn column(desk: &Desk, separator: char, cells: &str) -> String {
    let rows = (1..).zip(cells.split('|')).map(|(id, cell)| format!("{id}{separator}\"{cell}\"\n"));
    desk.write("t.csv", format!("id{separator}v\n{}", rows.collect::<String>()))
}

fn table(name: &str, ty: &str, values: &str) -> String {
    let rows: Vec<_> =
        (1..).zip(values.split('|')).map(|(id, v)| format!("({id}, '{v}')")).collect();
    format!(
        "CREATE TABLE {name} (id int PRIMARY KEY, v {ty}); INSERT INTO {name} VALUES {};",
        rows.join(", ")
    )
}

#[tokio::test]
async fn numbers_are_read_in_their_columns_spelling() {
    let tables = [
        table("money", "numeric(12,2)", "1234567.5|-1234|0.25"),
        table("counts", "int", "1234|17"),
        table("weights", "numeric(9,3)", "1.234|2.5"),
        table("floats", "float8", "1.5e-7|1234.5"),
    ];
    let desk = Desk::with_postgres(&tables.concat()).await;
    for (table, separator, cells) in [
        ("money", ',', "1,234,567.50|-1,234|.25"),
        ("money", ';', "1.234.567,50|-1.234|0,25"),
        ("money", ',', "1234567,5|-1234|0,25"),
        ("money", ';', "1\u{a0}234\u{a0}567,5|\u{2212}1 234|0,25"),
        ("money", ';', "1'234'567.50|1'234-|+0.25"),
        ("money", ',', "$1,234,567.50|($1,234.00)| $ 0.25 "),
        ("money", ';', "1.234.567,50 €|-1.234,00 €|0,25 €"),
        ("money", ',', "12,34,567.5|-1.234E+3|2.5e-1"),
        ("counts", ',', "1,234|17"),
        ("counts", ';', "1.234|17"),
        ("counts", ',', "1234.0|017"),
        ("weights", ',', "1.234|2.500"),
        ("weights", ';', "1,234|2,5"),
        ("floats", ';', "1,5E-07|1.234,5"),
    ] {
        desk.same(&format!("'pg.{table}', {}", column(&desk, separator, cells))).await;
    }
    for (separator, cells, mark) in [(',', "1,234|2,500", ","), (';', "1.234|2.500", ".")] {
        let sides = format!("'pg.weights', {}", column(&desk, separator, cells));
        desk.refuses(&sides, &["column \"v\"", "line 2", "decimal_mark"]).await;
        desk.same(&format!("{sides}, decimal_mark => '{mark}'")).await;
        desk.same(&format!("{sides}, decimal_mark => ['v = {mark}']")).await;
        desk.same(&format!("{sides}, ignore_columns => 'v'")).await;
    }
}

#[tokio::test]
async fn dates_are_read_in_their_columns_spelling() {
    let tables = [
        table("days", "date", "2026-01-31|2026-03-04"),
        table("early", "date", "2026-01-02|2026-03-04"),
        table("stamps", "timestamp", "2026-01-31 14:30:05.25|2026-03-04 00:05"),
        table("instants", "timestamptz", "2026-01-31 14:30Z|2026-03-04 00:05Z"),
        table("times", "time", "14:30|00:05"),
    ];
    let desk = Desk::with_postgres(&tables.concat()).await;
    for (table, cells, options) in [
        ("days", "31/01/2026|04/03/2026", ""),
        ("days", "1/31/2026|3/4/2026", ""),
        ("days", "1/31/26|3/4/26", ""),
        ("days", "2026/1/31|2026.03.04", ""),
        ("days", "31 Jan 2026|March 4th, 2026", ""),
        ("days", "31-JAN-26|Wed, 4 Mar 2026", ""),
        ("days", "31. Januar 2026|4 de marzo de 2026", ""),
        ("days", "2026年1月31日|20260304", ""),
        ("days", "46053|46085", ""),
        ("days", "31012026|04032026", "ddMMyyyy"),
        ("days", "26-01-31|26-03-04", "yy-MM-dd"),
        ("early", "02.01.2026|04.03.2026", ""),
        ("early", "02/01/2026|04/03/2026", "%d/%m/%Y"),
        ("early", "01/02/2026|03/04/2026", "v = MM/dd/yyyy"),
        ("stamps", "1/31/2026 2:30:05.25 PM|3/4/2026 12:05 AM", ""),
        ("stamps", "31-JAN-26 02.30.05.250000 PM|04-MAR-26 12.05.00.000000 AM", ""),
        ("stamps", "31.01.2026 14:30:05,25|20260304T000500", ""),
        ("instants", "Sat, 31 Jan 2026 14:30:00 GMT|04/03/2026 05:35 +05:30", "dd/MM/yyyy"),
        ("instants", "1769869800|1772582700", "epoch_seconds"),
        ("times", "2:30 PM|12:05:00 a.m.", ""),
    ] {
        let given = if options.is_empty() {
            String::new()
        } else {
            format!(", date_format => '{options}'")
        };
        desk.same(&format!("'pg.{table}', {}{given}", column(&desk, ',', cells))).await;
    }
    let sides = format!("'pg.early', {}", column(&desk, ',', "01/02/2026|03/04/2026"));
    desk.refuses(&sides, &["column \"v\"", "line 2", "date_format"]).await;
    assert_eq!(
        desk.content(&format!("{sides}, date_format => 'dd/MM/yyyy'")).await.counts(),
        (0, 0, 2)
    );
    desk.refuses(
        &format!("{sides}, date_format => 'soon'"),
        &["date_format \"soon\" is not known"],
    )
    .await;

    // The last row, or another column, is enough.
    let late = "1,01/02/2026\n".repeat(3000) + "2,01/31/2026\n";
    let sql = format!("SELECT min(v) FROM {}", desk.write("late.csv", format!("id,v\n{late}")));
    assert_eq!(desk.concord.lines(&sql).await, ["2026-01-02"]);
    let beside = desk.write("beside.csv", "id,v,w\n1,01/02/2026,12/25/2026\n2,03/04/2026,\n");
    assert_contains(
        &desk.same(&format!("'pg.early', {beside}")).await,
        &["v: dates read with the month first"],
    );
}

#[tokio::test]
async fn a_cell_that_does_not_parse_is_a_difference() {
    let desk = Desk::with_postgres(
        "CREATE TABLE t (id int PRIMARY KEY, n numeric(9,2), d date, code text);
         INSERT INTO t VALUES (1, NULL, NULL, '7'), (2, 123, '2026-04-13', '007'),
           (3, 0.5, '2026-01-31', '1,5'), (4, 2.5, '2026-01-30', '31/01/2026')",
    )
    .await;
    let file = desk.write(
        "t.csv",
        "id;n;d;code\n1;n/a;31/02/2026;007\n2;1.23.0;04/13/2026;007\n\
         3;0,5;31/01/2026;1,5\n4;2,5;30/01/2026;31/01/2026\n",
    );
    assert_eq!(
        desk.differences(&format!("'pg.t', {file}")).await,
        [
            "changed|{\"id\":1}|code|7|007",
            "changed|{\"id\":1}|d|NULL|31/02/2026",
            "changed|{\"id\":1}|n|NULL|n/a",
            "changed|{\"id\":2}|d|2026-04-13|04/13/2026",
            "changed|{\"id\":2}|n|123.00|1.23.0",
        ]
    );
}

#[tokio::test]
async fn two_text_files_are_compared_as_what_both_hold() {
    let desk = Desk::new().await;
    let a = desk.write(
        "a.csv",
        "id,n,d,ok,code,odd\n1,1.50,2026-01-31,true,007,03/04/2026\n2,1000,,false,8,\n",
    );
    let b = desk.write(
        "b.csv",
        "id;n;d;ok;code;odd\n1;1,5;31.01.2026;TRUE;7;03/04/2026\n2;1.000;;FALSE;8;\n",
    );
    let sides = format!("{a}, {b}, key => 'id'");
    assert_eq!(desk.differences(&sides).await, ["changed|{\"id\":1}|code|007|7"]);
    let notes = desk.same(&format!("{sides}, compare_as => 'code = integer'")).await;
    assert_contains(&notes, &["id, n: compared as number", "d: compared as date"]);
    let as_text = desk.content(&format!("{sides}, compare_as => 'n = text'")).await;
    assert_eq!(as_text.counts(), (0, 0, 2));
}

#[tokio::test]
async fn filters_windows_and_sums_see_the_values() {
    let desk = Desk::with_postgres("").await;
    let file = desk.write(
        "t.csv",
        "id;full_name;code;amount;born\n1;Zoë;007;1.234,50;31.01.2026\n2;other;010;-0,25;04.03.2026\n",
    );
    let sides = format!("'pg.people', {file}");
    for options in [
        "filter => 'amount > 1000 AND born < ''2026-02-01'''",
        "filter => 'id < 3', window_column => 'born', window_to => '2026-02-01'",
    ] {
        let row = desk.content(&format!("{sides}, {options}")).await;
        assert_eq!((&row["status"], row.int("target_rows")), ("pass", 1), "{options}");
    }
    let sum = format!(
        "SELECT * FROM reconcile_metric({sides}, metric => 'sum', column_name => 'amount')"
    );
    assert_eq!(&desk.concord.row(&sum).await["status"], "pass");
}

#[tokio::test]
async fn plain_sql_gets_the_type_that_holds_every_cell() {
    let desk = Desk::new().await;
    for (cells, expected) in [
        ("1|-2", "Int64|-2"),
        ("1.234,5|7", "Decimal128(38, 1)|7.0"),
        ("1e-300|2.5", "Float64|1e-300"),
        ("007|8", "Utf8|007"),
        ("+49170|+1555", "Utf8|+1555"),
        ("1|n/a", "Utf8|1"),
        ("1.5|2,5", "Utf8|1.5"),
        ("1,234|2,500", "Utf8|1,234"),
        ("TRUE|false", "Boolean|false"),
        ("31/01/2026|04/03/2026", "Date32|2026-01-31"),
        ("01/02/2026|03/04/2026", "Utf8|01/02/2026"),
        ("1.2.10|1.3.11", "Utf8|1.2.10"),
    ] {
        let sql = format!(
            "SELECT arrow_typeof(v), v FROM {} ORDER BY v LIMIT 1",
            column(&desk, ',', cells)
        );
        assert_eq!(desk.concord.lines(&sql).await, [expected], "{cells}");
    }
}

#[tokio::test]
async fn a_bit_string_is_read_from_its_digits_or_its_number() {
    let desk = Desk::with_postgres(&table("flags", "bit(4)", "0011|1010")).await;
    for cells in ["0011|1010", "3|10"] {
        desk.same(&format!("'pg.flags', {}", column(&desk, ',', cells))).await;
    }
}

#[tokio::test]
async fn a_currency_sign_is_passed_over_only_against_a_value_that_has_none() {
    let desk = Desk::new().await;
    let write = |name: &str, cells: &str| {
        let rows = (1..).zip(cells.split('|')).map(|(id, cell)| format!("{id};{cell}\n"));
        desk.write(name, format!("id;v\n{}", rows.collect::<String>()))
    };
    for (one, other, options, changed) in [
        ("$5.00", "€5.00", "", 1),
        ("$5.00|€6.00", "€5.00|$6.00", "", 2),
        ("$5.00|€6.00", "5|6", "", 0),
        ("$5.00|-€6.50|£7", "5,0 $|(6,5 €)|7", "", 0),
        ("$5.00|€6.00|£7", "$5.01|$6.00|8", ", tolerance => 'v = 0.01'", 2),
    ] {
        let sides = format!("{}, {}{options}", write("a.csv", one), write("b.csv", other));
        let keyed = desk.content(&format!("{sides}, key => 'id'")).await;
        assert_eq!(keyed.counts(), (0, 0, changed), "{one} {other}");
        assert_eq!(&desk.content(&sides).await["status"] == "pass", changed == 0, "{one} {other}");
    }
    let sides = format!("{}, {}, key => 'id'", write("a.csv", "$5.00"), write("b.csv", "€5.00"));
    let findings =
        desk.concord.lines(&format!("SELECT summary FROM reconcile_explain({sides})")).await;
    assert_eq!(findings, ["v is in another currency in 1 row"]);
    let mixed = write("mixed.csv", "$5|€5");
    let profile = format!("SELECT DISTINCT status FROM reconcile_profile({mixed}, {mixed})");
    assert_eq!(desk.concord.lines(&profile).await, ["pass"]);
    assert_eq!(desk.select("mixed.csv").await, ["1|$5", "2|€5"]);
}

#[tokio::test]
async fn none_is_null_only_in_a_list_that_python_could_have_printed() {
    let tables = "CREATE TABLE word AS SELECT 1 AS id, ARRAY['None', 'a'] AS v;
                  CREATE TABLE nothing AS SELECT 1 AS id, ARRAY[NULL, 'a'] AS v";
    let desk = Desk::with_postgres(tables).await;
    for (list, original, other) in
        [("[None, a]", "word", "nothing"), ("[None, 'a']", "nothing", "word")]
    {
        let file = desk.write("list.csv", format!("id,v\n1,\"{list}\"\n"));
        desk.same(&format!("'pg.{original}', {file}")).await;
        desk.never_passes(&format!("'pg.{other}', {file}")).await;
    }
}

#[tokio::test]
async fn a_note_says_that_no_bytes_are_taken_for_null() {
    let desk = Desk::with_postgres("CREATE TABLE t AS SELECT 1 AS id, ''::bytea AS v").await;
    let file = desk.write("t.csv", "id,v\n1,\n");
    assert_contains(&desk.same(&format!("'pg.t', {file}")).await, &["NULL equals ''"]);
}
