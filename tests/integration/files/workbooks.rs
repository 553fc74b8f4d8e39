//! Excel and OpenDocument.

use super::Desk;
use super::writers::{workbook, workbook_with, zipped};
use crate::support::assert_contains;

const SHEET: &str = "ID|Full name|Code|Amount|Born\n\
                     n:1|Zoë|007|n:1234.5|d:46053\n\
                     n:2|O\"Neil, Pat|010|n:-0.25|d:46085\n\
                     n:3|two\\nlines";

#[tokio::test]
async fn a_sheet_is_the_same_table_however_it_is_laid_out() {
    let desk = Desk::with_postgres("").await;
    let offset = format!("|People\n\n|{}", SHEET.replace('\n', "\n\n|"));
    let typed_in = SHEET.replace("n:1234.5", "1.234,50").replace("d:46053", "31/01/2026");
    let of_a_mac = SHEET.replace("46053", "44591").replace("46085", "44623");
    for (sheets, is_1904, note) in [
        (&[("People", SHEET)][..], false, ""),
        (&[("People", offset.as_str())], false, "the header is row 3"),
        (&[("People", typed_in.as_str())], false, "Amount: read with a decimal comma"),
        (&[("People", of_a_mac.as_str())], true, ""),
        (&[("Sheet1", ""), ("People", SHEET), ("Sheet3", "")], false, "sheet \"People\""),
    ] {
        let file = desk.write("t.xlsx", workbook(sheets, is_1904));
        assert_contains(&desk.same(&format!("'pg.people', {file}")).await, &[note]);
    }
}

#[tokio::test]
async fn one_of_several_sheets_is_chosen_by_name() {
    let desk = Desk::with_postgres("").await;
    let older = SHEET.replace("n:-0.25", "e:#DIV/0!");
    let file = desk.write("t.xlsx", workbook(&[("Old one", &older), ("New", SHEET)], false));
    let sides = format!("'pg.people', {file}");
    desk.refuses(&sides, &["\"Old one\", \"New\"", "Give sheet"]).await;
    desk.refuses(&format!("{sides}, sheet => 'Nev'"), &["no sheet \"Nev\"", "\"New\""]).await;
    desk.same(&format!("{sides}, sheet => 'new'")).await;
    desk.same(&format!("{sides}, sheet => '2'")).await;
    let expected = ["changed|{\"ID\":2}|Amount|-0.25|#DIV/0!"];
    let both = format!("'{0}?sheet=New', '{0}?sheet=Old one', key => 'id'", desk.path("t.xlsx"));
    assert_eq!(desk.differences(&both).await, expected);
    desk.concord.add_url("book", &desk.path("t.xlsx"), "").await;
    assert_eq!(desk.differences("'book.new', 'book.old_one', key => 'id'").await, expected);
}

#[tokio::test]
async fn typed_cells_are_read_as_a_spreadsheet_shows_them() {
    let desk = Desk::with_postgres(
        "CREATE TABLE t (id int PRIMARY KEY, sum numeric(9,3), f float8, at timestamp, clock time, ok bool);
         INSERT INTO t VALUES (1, 0.3, 0.30000000000000004, '2026-01-31 14:30:05.25', '06:00', true),
           (2, 1.234, 1e21, '2026-03-04', '00:00', false)",
    )
    .await;
    let sheet = "id|sum|f|at|clock|ok\n\
                 n:1|n:0.30000000000000004|n:0.30000000000000004|d:46053.604227430558|d:0.25|b:1\n\
                 n:2|n:1.234|n:1E+21|d:46085|d:0|b:0";
    let file = desk.write("t.xlsx", workbook(&[("S", sheet)], false));
    desk.same(&format!("'pg.t', {file}, decimal_mark => ','")).await;
}

#[tokio::test]
async fn an_opendocument_sheet_is_read() {
    let desk = Desk::new().await;
    let cell = |attributes: &str, text: &str| {
        format!(
            "<table:table-cell office:value-type={attributes}><text:p>{text}</text:p></table:table-cell>"
        )
    };
    let rows = [
        cell("\"string\"", "n") + &cell("\"string\"", "day"),
        cell("\"float\" office:value=\"1.5\"", "1,5")
            + &cell("\"date\" office:date-value=\"2026-03-04\"", "04/03/26"),
    ];
    let rows = rows.map(|row| format!("<table:table-row>{row}</table:table-row>")).concat();
    let content = format!(
        "<office:document-content><table:table table:name=\"S\">{rows}</table:table></office:document-content>"
    );
    desk.write(
        "t.ods",
        zipped(&[
            ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
            ("META-INF/manifest.xml", "<manifest:manifest/>"),
            ("content.xml", content.as_str()),
        ]),
    );
    assert_eq!(desk.select("t.ods").await, ["1.5|2026-03-04"]);
}

#[tokio::test]
async fn other_sheets_are_left_out_only_by_sheet() {
    let desk = Desk::with_postgres("").await;
    for notes in ["Notes", "Notes\" state=\"hidden"] {
        let write =
            |name, total| desk.write(name, workbook(&[(notes, total), ("People", SHEET)], false));
        let ten = write("a.xlsx", "n:10");
        for other in ["'pg.people'".into(), write("b.xlsx", "n:99"), write("c.xlsx", "")] {
            let sides = format!("{ten}, {other}");
            desk.refuses(&sides, &["\"Notes\" beside", "sheet => 'People'"]).await;
            desk.same(&format!("{sides}, sheet => 'People'")).await;
        }
        desk.same(&format!("{ten}, {}", write("b.xlsx", "n:10"))).await;
    }
    desk.concord.add_url("book", &desk.path("a.xlsx"), "").await;
    let tables =
        "SELECT table_name FROM information_schema.tables WHERE table_schema = 'book' ORDER BY 1";
    assert_eq!(desk.concord.lines(tables).await, ["Notes", "People"]);
}

#[tokio::test]
async fn a_formula_with_no_saved_value_is_an_error() {
    let desk = Desk::new().await;
    let on_load = r#"<calcPr fullCalcOnLoad="1"/>"#;
    let book = |formula: &str, extra: &str| {
        workbook_with(&[("S", &format!("id|net|gross\nn:1|n:10|f:{formula}"))], false, extra)
    };
    // As openpyxl and XlsxWriter save them.
    for (saved, extra) in [("", ""), ("=0", on_load)] {
        let [a, b] = ["1.2", "1.5"].map(|rate| {
            desk.write(&format!("{rate}.xlsx"), book(&format!("B2*{rate}{saved}"), extra))
        });
        desk.refuses(&format!("{a}, {b}"), &["row 2", "no saved value", "Recalculate"]).await;
    }
    for (formula, extra, row) in [("B2*1.2=12", on_load, "1|10|12"), ("B2*0=0", "", "1|10|0")] {
        desk.write("t.xlsx", book(formula, extra));
        assert_eq!(desk.select("t.xlsx").await, [row]);
    }
}

#[tokio::test]
async fn a_sheet_is_read_from_its_header_to_its_footer() {
    let desk = Desk::with_postgres("").await;
    let sheet = format!("From:|HR\nOn:|d:46053\n{SHEET}\n\nTotal|||f:SUM(D4:D6)");
    let file = desk.write("t.xlsx", workbook(&[("S", &sheet)], false));
    desk.same(&format!("'pg.people', {file}, footer_rows => 1")).await;
    desk.refuses_to_select("t.xlsx?footer_rows=1", &["more than a title", "header_row => 3"]).await;

    let late = format!("id\n{}n:2||x", "n:1\n".repeat(150));
    desk.write("late.xlsx", workbook(&[("S", &late)], false));
    assert_eq!(desk.select("late.xlsx").await.last().unwrap(), "2|x");
}
