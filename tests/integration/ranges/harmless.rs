//! A check keeps out of the way of the application that uses its source.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Gate, SOURCE_GATE, TARGET_GATE, scans};
use crate::reconcile::{PLANTED, orders};
use crate::support::{Concord, Proxy, assert_contains, eventually, literal};

/// The gate stays closed until the `ALTER` is through, so only giving way can let it through.
#[tokio::test]
async fn a_query_gives_way_to_an_alter_and_its_range_is_taken_again() {
    for (is_on_mysql, options) in [
        (false, "key => 'id'"),
        (false, "key => 'code', range_rows => 500"),
        (true, "key => 'id', range_rows => 500"),
    ] {
        let (pg, my) = orders().await;
        let (database, mapping) = if is_on_mysql { (&my, TARGET_GATE) } else { (&pg, SOURCE_GATE) };
        let gate = Gate::closed(database).await;
        let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
        let sql = format!(
            "SELECT * FROM reconcile_content('pg.orders', 'my.orders', mapping => '{mapping}', {options})"
        );
        let (row, ()) = tokio::join!(concord.row(&sql), async {
            gate.reached().await;
            database.execute("ALTER TABLE orders ADD COLUMN added int").await;
            gate.open().await;
        });
        assert_eq!((row.counts(), row.int("source_rows")), (PLANTED, 2000), "{sql}");
        assert_contains(&row["notes"], &["not compared, being added", "\"added\""]);
    }
}

/// The gate stays closed until the source is scanned anew, and nobody waits for the table.
#[tokio::test]
async fn a_snapshot_of_a_table_with_a_key_is_given_up_at_its_age_limit() {
    for key in ["id", "code"] {
        let (pg, my) = orders().await;
        let gate = Gate::closed(&pg).await;
        let proxy = Proxy::plain(&pg).await;
        let concord = Concord::over(&[("my", &my)]).await;
        concord.add_url("pg", &proxy.url, "").await;
        let mut run = concord.session.new_run();
        assert_eq!(run.max_snapshot_age, Duration::from_secs(30));
        run.max_snapshot_age = Duration::from_millis(500);
        let sql = format!(
            "SELECT * FROM reconcile_content('pg.orders', 'my.orders', mapping => '{SOURCE_GATE}', key => '{key}')"
        );
        let (rows, ()) = tokio::join!(concord.run(&sql, Arc::new(run)), async {
            gate.reached().await;
            eventually("it is read again", async || scans(&proxy) > 1).await;
            gate.open().await;
        });
        let row = rows.unwrap().remove(0);
        assert_eq!((row.counts(), row.int("source_rows")), (PLANTED, 2000), "{key}");
    }
}

/// One row holds up every query of it, however small. The gate opens once such a query is let stand.
#[tokio::test]
async fn a_slow_read_is_cut_as_small_as_can_be_and_then_finishes_with_a_note() {
    // With two buckets, a range is too coarse and is read in slices.
    for (options, least_scans) in [("key => 'id'", 6), ("key => 'code'", 16), ("buckets => 2", 16)]
    {
        let (pg, my) = orders().await;
        pg.execute("ANALYZE orders").await;
        let gate = Gate::closed(&pg).await;
        let proxy = Proxy::plain(&pg).await;
        let concord = Concord::over(&[("my", &my)]).await;
        concord.add_url("pg", &proxy.url, "").await;
        let mut run = concord.session.new_run();
        run.max_snapshot_age = Duration::from_millis(200);
        let sql = format!(
            "SELECT * FROM reconcile_content('pg.orders', 'my.orders', mapping => '{SOURCE_GATE}', {options})"
        );
        let standing = "SELECT FROM pg_stat_activity WHERE datname = current_database()
            AND wait_event = 'PgSleep' AND query_start < now() - interval '2 seconds'";
        let (rows, ()) = tokio::join!(concord.run(&sql, Arc::new(run)), async {
            eventually("a query is let stand", async || !pg.query(standing).await.is_empty()).await;
            gate.open().await;
        });
        let row = rows.unwrap().remove(0);
        assert_eq!((row.counts(), row.int("source_rows")), (PLANTED, 2000), "{options}");
        assert_contains(&row["notes"], &["a snapshot of the source was held for", "cut smaller"]);
        assert!(scans(&proxy) > least_scans, "{options}: {}", scans(&proxy));
    }
}

#[tokio::test]
async fn a_column_that_changes_its_type_between_two_ranges_is_an_error() {
    let (pg, my) = orders().await;
    let gate = Gate::closed(&pg).await;
    let concord = Concord::over(&[("pg", &pg), ("my", &my)]).await;
    let sql = format!(
        "SELECT * FROM reconcile_content('pg.orders', 'my.orders', mapping => '{SOURCE_GATE}', range_rows => 500)"
    );
    let (error, ()) = tokio::join!(concord.error(&sql), async {
        gate.reached().await;
        pg.execute("ALTER TABLE orders ALTER amount TYPE numeric(14,4)").await;
        gate.open().await;
    });
    assert_contains(&error.message, &["pg.orders", "columns", "changed"]);
    assert_contains(&error.detail.unwrap(), &["was not finished", "2 missing, 2 changed"]);
}

#[tokio::test]
async fn no_transaction_idles_on_the_source_while_the_target_works() {
    let (pg, my) = orders().await;
    let gate = Gate::closed(&my).await;
    let concord = Concord::over(&[("my", &my)]).await;
    // With one connection, it cannot see that anybody waits.
    concord.add_url("pg", &pg.url, "max_connections = 1").await;
    let sql = format!(
        "SELECT * FROM reconcile_content('pg.orders', 'my.orders', mapping => '{TARGET_GATE}')"
    );
    let open = "SELECT FROM pg_stat_activity WHERE datname = current_database()
                AND application_name = 'concord' AND xact_start IS NOT NULL";
    let (row, ()) = tokio::join!(concord.row(&sql), async {
        gate.reached().await;
        eventually("the transaction has ended", async || pg.query(open).await.is_empty()).await;
        // The drill has a newer snapshot than the scan, and what it finds stands.
        pg.execute(
            "DELETE FROM orders WHERE id = 17; UPDATE orders SET secret = NULL WHERE id = 1999",
        )
        .await;
        gate.open().await;
    });
    assert_eq!((row.counts(), row.int("source_rows")), ((1, 1, 2), 1999));
}

#[tokio::test]
async fn max_load_rests_between_ranges() {
    let (pg, my) = orders().await;
    let concord = Concord::over(&[("my", &my)]).await;
    concord.add_url("pg", &pg.url, "max_load = '50%'").await;
    let slow = "CASE id WHEN 1 THEN pg_sleep(1)::text ELSE '''' END || secret = secret";
    let sql = format!(
        "SELECT * FROM reconcile_content('pg.orders', 'my.orders', mapping => '{slow}', range_rows => 1000)"
    );
    let started = Instant::now();
    assert_eq!(concord.row(&sql).await.counts(), PLANTED);
    // No machine is so slow as to break a least time.
    assert!(started.elapsed() >= Duration::from_secs(2));

    for load in ["25", "0%", "200%", "half"] {
        let create =
            format!("CREATE SOURCE bad FROM {} WITH (max_load = '{load}')", literal(&pg.url));
        assert_contains(&concord.error(&create).await.message, &["max_load", load]);
    }
}
