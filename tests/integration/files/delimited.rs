//! CSV and its kin, in the forms that people and programs save them.

use super::writers::{compressed, utf16};
use super::{Desk, PEOPLE};
use crate::support::assert_contains;

/// `PEOPLE` with another separator.
fn separated_by(separator: &str) -> String {
    PEOPLE.replace(',', separator).replace(&format!("Neil{separator}"), "Neil,")
}

/// `PEOPLE` with another end to each row.
fn ended_by(end: &str) -> String {
    PEOPLE.replace('\n', end).replace(&format!("two{end}"), "two\n")
}

#[tokio::test]
async fn the_same_data_gives_the_same_verdict_in_every_form() {
    let desk = Desk::with_postgres(
        "CREATE TABLE changed AS SELECT * FROM people;
         UPDATE changed SET code = '7' WHERE id = 1; DELETE FROM changed WHERE id = 3",
    )
    .await;
    let quoted = "\"id\",\"full_name\",\"code\",\"amount\",\"born\"\n\
        \"1\",\"Zoë\",\"007\",\"1234.50\",\"2026-01-31\"\n\
        \"2\",\"O\"\"Neil, Pat\",\"010\",\"-0.25\",\"2026-03-04\"\n\"3\",\"two\nlines\",\"\",\"\",\"\"\n";
    let german = separated_by(";").replace("1234.50", "1.234,50").replace("-0.25", "-0,25");
    let german = german.replace("2026-01-31", "31.01.2026").replace("2026-03-04", "04.03.2026");
    let header = |names: &str| PEOPLE.replacen("id,full_name,code,amount,born", names, 1);
    let mut forms: Vec<(&str, Vec<u8>, &str)> = vec![
        ("plain.csv", PEOPLE.into(), ""),
        ("semicolons.csv", separated_by(";").into(), "separator \";\""),
        ("pipes.txt", separated_by("|").into(), "separator \"|\""),
        ("tabs.tsv", separated_by("\t").into(), ""),
        ("declared.csv", format!("sep=^\n{}", separated_by("^")).into(), "separator \"^\""),
        ("spaced.csv", separated_by(", ").into(), "a space after each separator"),
        ("quoted.csv", format!("{quoted}\"\",\"\",\"\",\"\",\"\"\n").into(), "1 blank row"),
        ("spark.csv", PEOPLE.replace("\"\"", "\\\"").into(), "a backslash"),
        ("windows.csv", ended_by("\r\n").into(), ""),
        ("mac.csv", ended_by("\r").into(), ""),
        ("unended.CSV", PEOPLE.trim_end().into(), ""),
        ("trailing.csv", ended_by(",\n").into(), ""),
        ("marked.csv", format!("\u{feff}{PEOPLE}").into(), ""),
        ("little.csv", utf16(&format!("\u{feff}{PEOPLE}"), u16::to_le_bytes), "UTF-16LE"),
        ("words.csv", header("ID, Full  Name ,CODE,Amount ,Born").into(), ""),
        ("titled.csv", format!("\"People\" by id\n\n{PEOPLE}").into(), "the header is line 3"),
        ("padded.csv", format!("People,,,,\n,,,,\n{PEOPLE}").into(), "the header is line 3"),
        ("blanks.csv", (PEOPLE.replace("\n2,", "\n\n  \n2,") + ",,,,\n\n").into(), "4 blank rows"),
        ("german.csv", german.into(), "amount: read with a decimal comma"),
    ];
    for name in ["a.csv.gz", "a.csv.zst", "a.csv.bz2", "a.csv.xz", "a.zip"] {
        forms.push((name, compressed(name.rsplit('.').next().unwrap(), PEOPLE.as_bytes()), ""));
    }
    let plain = desk.write("reference.csv", PEOPLE);
    for (name, content, note) in forms {
        let file = desk.write(name, content);
        assert_contains(&desk.same(&format!("'pg.people', {file}")).await, &[note]);
        desk.same(&format!("{file}, {plain}")).await;
        let changed = desk.content(&format!("{file}, 'pg.changed', key => 'id'")).await;
        assert_eq!(changed.counts(), (1, 0, 1), "{name}");
    }
}

#[tokio::test]
async fn options_settle_what_detection_cannot() {
    let desk = Desk::new().await;
    let plain = desk.write("plain.csv", "id,name\n1,Жук\n2,\n");
    for (content, options, query) in [
        (
            &b"id~~name\n1~~\xc6\xf3\xea\n2~~\n"[..],
            "separator ~~, encoding cp1251",
            "separator=~~&encoding=cp1251",
        ),
        ("a,b\nid,name\n1,Жук\n2,\n".as_bytes(), "header_row 2", "header_row=2"),
        ("id,name\n1,Жук\n2,\\N\n".as_bytes(), "null_text \\N", "null_text=%5CN"),
    ] {
        desk.write("odd.csv", content);
        let odd = format!("'{}?{query}'", desk.path("odd.csv"));
        assert_eq!(
            desk.concord.lines(&format!("SELECT * FROM {odd}")).await,
            ["1|Жук", "2|NULL"],
            "{options}"
        );
        desk.same(&format!("{plain}, {odd}")).await;
    }
    let nulls = desk.write("nulls.csv", "id,name\n1,Жук\n2,NA\n");
    assert_eq!(desk.content(&format!("{plain}, {nulls}, key => 'id'")).await.counts(), (0, 0, 1));
    desk.same(&format!("{plain}, {nulls}, null_text => ['NULL', 'NA']")).await;

    let either = desk.write("either.csv", "a,b;c\n1,x;y\n");
    desk.refuses(&format!("{either}, {either}"), &["could be its separator", "Give separator"])
        .await;
    desk.same(&format!("{either}, {either}, separator => ';'")).await;

    let bare = desk.write("bare.csv", "1,a\n2,b\n3,c\n");
    desk.refuses(&format!("{bare}, {bare}"), &["line 1 looks like data", "header_row"]).await;
    let all = desk.content(&format!("{bare}, {bare}, header_row => 0, key => 'column_1'")).await;
    assert_eq!(all.int("source_rows"), 3);
    desk.refuses(&format!("{bare}, {bare}, header_row => 9"), &["header_row is 9"]).await;
    desk.refuses(
        &format!("{plain}, {plain}, encoding => 'klingon'"),
        &["\"klingon\" is not known"],
    )
    .await;
}

#[tokio::test]
async fn a_blank_line_is_a_null_only_where_it_can_be_a_row() {
    let desk = Desk::new().await;
    desk.write("one.csv", "n\n1\n\n2\n\"\"\n\n\n");
    assert_eq!(desk.select("one.csv").await, ["1", "2", "NULL", "NULL"]);
    assert_eq!(desk.select("one.csv?null_text=").await.len(), 6);
    desk.write("two.csv", "a,b\n1,x\n,\n\n2,y\n");
    assert_eq!(desk.select("two.csv").await, ["1|x", "2|y"]);
    let notes = desk.same(&format!("'{0}', '{0}'", desk.path("two.csv"))).await;
    assert_contains(&notes, &["2 blank rows left out", "null_text => ''"]);
    assert_eq!(desk.select("two.csv?null_text=").await, ["1|x", "2|y", "NULL|NULL"]);
    desk.write("commas.csv", "amount\n1,5\n2\n3,25\n");
    assert_eq!(desk.select("commas.csv").await, ["1.50", "2.00", "3.25"]);
}

#[tokio::test]
async fn no_row_of_data_is_taken_for_a_title() {
    let desk = Desk::new().await;
    for (content, expected) in [
        (",name\n0,a\n1,b\n", &["0|a", "1|b"][..]),
        ("id,,name\n1,x,a\n2,y,b\n", &["1|x|a", "2|y|b"]),
        ("name,,city\nAnn,x,Rome\nBob,y,Oslo\n", &["Ann|x|Rome", "Bob|y|Oslo"]),
        ("name,2025,2026\na,1,2\n", &["a|1|2"]),
        ("#,name\n1,a\n", &["1|a"]),
        ("name,city\n\nAnn,Rome\nBob,Oslo\n", &["Ann|Rome", "Bob|Oslo"]),
        ("id,a,b,c\n1,,,\n2,,,\n3,x,y,z\n", &["1|NULL|NULL|NULL", "2|NULL|NULL|NULL", "3|x|y|z"]),
        ("Report\n\nid\n1\n2\n", &["1", "2"]),
        ("id,name\n", &[]),
    ] {
        desk.write("t.csv", content);
        assert_eq!(desk.select("t.csv").await, expected, "{content:?}");
    }
    desk.write("t.tsv", "id\tname\n1\t\"Big\" Bob\n2\t5\" disk\n");
    assert_eq!(desk.select("t.tsv").await, ["1|\"Big\" Bob", "2|5\" disk"]);
}

/// The reader's window ends somewhere in a quote, a line end and a character of several bytes.
#[tokio::test]
async fn a_long_file_is_read_as_the_csv_crate_wrote_it() {
    let desk = Desk::new().await;
    let text = |id: usize| format!("{}\"é雪\r\n🙂,{id}", "\"".repeat(id % 7));
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(vec![]);
    writer.write_record(["id", "text"]).unwrap();
    let mut lines = String::new();
    for id in 0..20_000 {
        writer.write_record([id.to_string(), text(id)]).unwrap();
        lines += &format!("{}\n", serde_json::json!({"id": id, "text": text(id)}));
    }
    let content = String::from_utf8(writer.into_inner().unwrap()).unwrap();
    let json = desk.write("t.jsonl", lines);
    for bytes in
        [content.clone().into_bytes(), utf16(&format!("\u{feff}{content}"), u16::to_be_bytes)]
    {
        let row = desk.content(&format!("{}, {json}", desk.write("t.csv", bytes))).await;
        assert_eq!((&row["status"], row.int("source_rows")), ("pass", 20_000));
    }
}

/// A file of several megabytes is read in segments, which must neither lose nor repeat a row.
#[tokio::test]
async fn a_large_file_is_read_in_segments() {
    let desk = Desk::new().await;
    let filler = "é".repeat(500);
    let row = |id: usize| match id % 3 {
        0 => format!("{id},\"{filler}\r\n\"\r\n\r\n"),
        _ => format!("{id},{filler}\r\n"),
    };
    let rows: String = (1..=5000).map(row).collect();
    let one_column = format!("n\n{}1", format!("{filler}\n\n").repeat(5000));
    // Its last row has no line end, and is the first to end beyond a segment's length.
    let unended = format!("id,v\n1,a\n2,{}", "x".repeat(2 << 20));
    for (content, query, sums, expected) in [
        (format!("\u{feff}T\n\nid,v\r\n{rows}End"), "?footer_rows=1", "sum(id)", "5000|12502500"),
        (one_column, "", "count(n)", "10001|5001"),
        (unended, "", "sum(id)", "2|3"),
    ] {
        desk.write("t.csv", content);
        let table = format!("'{}{query}'", desk.path("t.csv"));
        let sql = format!("SELECT count(*), {sums} FROM {table}");
        assert_eq!(desk.concord.lines(&sql).await, [expected]);
        let count = desk.concord.lines(&format!("SELECT count(*) FROM {table}")).await;
        assert_eq!(count, [expected.split_once('|').unwrap().0]);
    }
}

#[tokio::test]
async fn an_encoding_is_marked_or_given_and_never_guessed() {
    let desk = Desk::new().await;
    let text = "id,name\n1,Жук\n";
    let plain = desk.write("plain.csv", text);
    for (content, encoding) in [
        (b"id,name\n1,\xc6\xf3\xea\n".to_vec(), "windows-1251"),
        (utf16(text, u16::to_le_bytes), "utf-16le"),
        (utf16(text, u16::to_be_bytes), "utf-16be"),
    ] {
        let file = desk.write("t.csv", content);
        desk.refuses(&format!("{plain}, {file}"), &["t.csv", "UTF-8", "Give encoding"]).await;
        desk.same(&format!("{plain}, '{}?encoding={encoding}'", desk.path("t.csv"))).await;
    }
    let marked = desk.write("marked.csv", format!("\u{feff}{text}"));
    desk.same(&format!(
        "{marked}, '{}?encoding=utf-8', encoding => 'koi8-r'",
        desk.path("plain.csv")
    ))
    .await;
    let late = [b"id,text\n".to_vec(), b"1,plain\n".repeat(40_000), b"2,\x80\n".to_vec()].concat();
    desk.write("late.csv", late);
    desk.refuses_to_select("late.csv", &["line 40002: it is not valid UTF-8", "encoding"]).await;
}

#[tokio::test]
async fn rows_of_numbers_are_not_taken_for_titles() {
    let desk = Desk::new().await;
    let file = desk.write("two.csv", "id,qty\n1,5\n2,6\n\nsku,name,price\na,b,1\nc,d,2\n");
    desk.refuses(&format!("{file}, {file}"), &["line 2 looks like data", "header_row => 5"]).await;
    desk.same(&format!("{file}, {file}, header_row => 5")).await;
}

#[tokio::test]
async fn a_files_filter_and_mapping_are_in_standard_sql() {
    let desk = Desk::new().await;
    let file = desk.write("t.csv", "id,v\n1,a\n2,b\n3,\n");
    let arguments = format!("{file}, {file}, filter => 'v IS NOT DISTINCT FROM ''a'' OR id = 3'");
    assert_eq!(desk.content(&arguments).await.int("source_rows"), 2);
    let [small, other] =
        [1, 2].map(|n| desk.write(&format!("{n}.csv"), format!("id,f\n1,{n}e-20\n")));
    let mapped =
        format!("{small}, {other}, key => 'id', mapping => 'coalesce(f::double, 0.0) = f'");
    assert_eq!(desk.content(&mapped).await.counts(), (0, 0, 1));
}
