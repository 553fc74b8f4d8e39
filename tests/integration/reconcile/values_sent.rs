//! Rows whose hashes differ though their values may not, and the note on the values that leave.

use crate::support::{Concord, Database, Kind, Proxy, assert_contains};

#[tokio::test]
async fn json_in_another_order_fetches_that_column_alone_and_says_so() {
    let (pg, my) = tokio::join!(
        Database::with(
            Kind::Postgres,
            "CREATE TABLE t (id int PRIMARY KEY, code varchar(9), secret text, doc jsonb);
             INSERT INTO t SELECT n, concat('k', n), concat('private ', n), jsonb_build_object('a', n, 'b', 2)
               FROM generate_series(1, 1500) n"
        ),
        Database::with(
            Kind::Mysql,
            "CREATE TABLE t (id int PRIMARY KEY, code varchar(9), secret text, doc json);
             INSERT INTO t SELECT seq, concat('k', seq), concat('private ', IF(seq = 9, 0, seq)),
                 json_object('b', IF(seq = 700, 3, 2), 'a', seq)
               FROM seq_1_to_1499"
        )
    );
    let proxy = Proxy::plain(&pg).await;
    let concord = Concord::over(&[("my", &my)]).await;
    concord.add_url("pg", &proxy.url, "").await;
    let secrets_sent = || proxy.received_text().matches("private").count();
    for options in ["key => 'id'", "key => 'code'", "range_rows => 400"] {
        proxy.reset();
        let sql = format!("SELECT * FROM reconcile_content('pg.t', 'my.t', {options})");
        let row = concord.row(&sql).await;
        assert_eq!((row.counts(), secrets_sent()), ((1, 0, 2), 0), "{options}");
        let note = r#"values left the source and the target: "doc" of 100% of the rows, because"#;
        assert_contains(&row["notes"], &[note]);

        let sql = format!(
            "SELECT kind, column_name FROM reconcile_diff('pg.t', 'my.t', {options}) ORDER BY 1, 2"
        );
        let lines = concord.lines(&sql).await;
        assert_eq!(
            (&lines[..2], lines.len()),
            (&["changed|doc".into(), "changed|secret".into()][..], 3)
        );
        assert_eq!(secrets_sent(), 3, "{options}");
    }
}

#[tokio::test]
async fn a_note_says_why_more_than_a_tenth_of_the_rows_left() {
    let (pg, my) = super::orders().await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let notes = async |options: &str| {
        let sql = format!("SELECT * FROM reconcile_content('pg.orders', 'my.orders', {options})");
        concord.row(&sql).await.get("notes").unwrap_or_default().to_owned()
    };
    for (options, why) in [
        ("strategy => 'stream'", "all the rows that are hashed locally"),
        ("audit_rows => 2000", "100% of the rows, for the audit"),
        (
            "mapping => 'amount + (id % 2) * 0.01 = amount', tolerance => 'amount = 0.01'",
            "\"amount\" of 50% of the rows, because",
        ),
    ] {
        assert_contains(
            &notes(options).await,
            &[&format!("values left the source and the target: {why}")],
        );
    }
    for options in ["audit_rows => 50", "tolerance => 'amount = 0.01'"] {
        assert!(!notes(options).await.contains("values left"), "{options}");
    }
}
