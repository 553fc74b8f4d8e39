//! A PostgreSQL database in `SQL_ASCII` holds any bytes as text.

use crate::support::{Concord, Database, Kind};

const TABLE: &str =
    "CREATE TABLE t (name text PRIMARY KEY, note varchar(20), tags text[], doc json)";

/// It has `é` in UTF-8, and then one byte in each column of a row.
async fn with_byte(byte: &str) -> Database {
    let options = "TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'";
    let database = Database::created(Kind::Postgres, options).await;
    let rows = format!(
        r#"INSERT INTO t VALUES ('é', 'è雪😀', '{{é}}', '"é"'), (E'caf\xE9', 'key', NULL, NULL),
           ('odd', E'caf{byte}', ARRAY[E'{byte}'], E'"{byte}"')"#
    );
    database.execute(&format!("{TABLE}; {rows}")).await;
    database
}

#[tokio::test]
async fn text_that_is_not_utf8_is_compared_by_its_bytes() {
    let (acute, same, grave) =
        tokio::join!(with_byte(r"\xE9"), with_byte(r"\xE9"), with_byte(r"\xE8"));
    let rows = r#"INSERT INTO t VALUES ('é', 'è雪😀', '{é}', '"é"'), ('odd', 'café', NULL, NULL)"#;
    let utf8 = Database::with(Kind::Postgres, &format!("{TABLE}; {rows}")).await;
    let sources = [("acute", &acute), ("same", &same), ("grave", &grave), ("utf8", &utf8)];
    let concord = Concord::over(&sources).await;
    for strategy in ["pushdown", "stream"] {
        let differences = async |target: &str, options: &str| {
            let call = format!("'acute.t', '{target}.t', strategy => '{strategy}'{options}");
            let columns = "kind, column_name, source_value, cause";
            concord
                .lines(&format!("SELECT {columns} FROM reconcile_diff({call}) ORDER BY 1, 2"))
                .await
        };
        assert_eq!(differences("same", "").await, [""; 0]);
        assert_eq!(differences("grave", "").await.len(), 3);
        assert_eq!(
            differences("utf8", ", columns => 'note'").await,
            ["changed|note|caf?\u{FFFD}636166E9|encoding", "missing|NULL|NULL|NULL"]
        );
    }
    let converted = "'acute.t', 'utf8.t', filter => 'name = ''odd''', columns => 'note', \
        mapping => 'convert(convert_to(note, ''SQL_ASCII''), ''LATIN1'', ''UTF8'') = note'";
    let status = format!("SELECT status FROM reconcile_content({converted})");
    assert_eq!(concord.lines(&status).await, ["pass"]);
    let repair = "SELECT statement FROM reconcile_repair('acute.t', 'utf8.t', columns => 'note')";
    assert_eq!(concord.lines(repair).await, ["NULL", "NULL"]);
    let lengths =
        "SELECT status FROM reconcile_profile('acute.t', 'utf8.t', filter => 'name = ''é''')";
    assert_eq!(concord.lines(&format!("{lengths} WHERE status <> 'pass'")).await, [""; 0]);
}
