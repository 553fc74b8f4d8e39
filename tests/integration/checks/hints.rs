//! A hint helps: on random tables with planted faults, each one leaves fewer cells that differ and
//! no more rows.

use rand::prelude::*;

use crate::support::{Concord, Database};

const SEEDS: u64 = 40;
/// These set a date against a timestamp that is whole hours from it.
const FURTHER_SEEDS: [u64; 2] = [80, 197];

/// The types that a column may have on either side, its value in row `n`, and what a load may do to
/// that value `v`.
struct Family {
    types: &'static [&'static str],
    value: &'static str,
    faults: &'static [&'static str],
}

const FAMILIES: [Family; 4] = [
    Family {
        types: &["numeric(16,4)", "numeric(16,4)", "numeric(16,1)", "float8", "real", "bigint"],
        value: "(n * 7919 % 1000 - 100) / 7.0",
        faults: &[
            "v",
            "v * 100",
            "v / 100.0",
            "-v",
            "round(v::numeric, 2)",
            "trunc(v::numeric, 1)",
            "v + 1",
        ],
    },
    Family {
        types: &["text", "varchar(40)", "char(12)"],
        value: "repeat('Zoë', n % 3)",
        faults: &["upper(v)", "' ' || v", "lower(v) || '  '", "nullif(v, '')", "left(v, 2)"],
    },
    Family {
        types: &["timestamp", "timestamp", "timestamptz", "timestamp(0)", "date"],
        value: "timestamp '2026-03-01' + n * interval '3 days 1:00:00.3456'",
        faults: &[
            "v",
            "v + interval '1 hour'",
            "v - interval '330 minutes'",
            "v::timestamp AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Paris'",
            "date_trunc('second', v)",
            "v::timestamp(3)",
        ],
    },
    Family {
        types: &["time", "time(3)"],
        value: "time '03:00' + n * interval '61.3456 seconds'",
        faults: &["v", "v + interval '1 hour'", "v::time(0)"],
    },
];

/// The statements that make a table `a` and its faulty copy `b`.
fn draw(rng: &mut StdRng) -> String {
    let (mut originals, mut copies) = (String::new(), String::new());
    for at in 0..rng.random_range(1..4) {
        let Family { types, value, faults } = FAMILIES.choose(rng).unwrap();
        let [source_type, target_type] = [(); 2].map(|()| types.choose(rng).unwrap());
        let nulls = [0, 0, 10, 70].choose(rng).unwrap();
        originals +=
            &format!(", CASE WHEN n * 37 % 100 >= {nulls} THEN {value} END::{source_type} c{at}");
        let [fault, other] = [(); 2].map(|()| faults.choose(rng).unwrap());
        let share = [5, 45, 60, 95, 100, 100].choose(rng).unwrap();
        let rest = if rng.random_bool(0.3) { other } else { "v" };
        copies += &format!(
            ", (SELECT CASE WHEN id * 53 % 100 < {share} THEN ({fault})::{target_type} \
             ELSE ({rest})::{target_type} END FROM (SELECT c{at} v) original)::{target_type} c{at}"
        );
    }
    format!(
        "SET TimeZone = 'UTC'; DROP TABLE IF EXISTS a, b;
         CREATE TABLE a AS SELECT n id {originals} FROM generate_series(1, 100) n;
         CREATE TABLE b AS SELECT id {copies} FROM a"
    )
}

#[tokio::test]
async fn each_hint_lowers_the_count() {
    let seeds = std::env::var("CONCORD_TEST_SEEDS").map_or(SEEDS, |text| text.parse().unwrap());
    let pg = Database::postgres().await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    let cells_and_rows = async |options: &str| {
        let sql = format!(
            "SELECT count(*) AS cells, count(DISTINCT row_key) AS rows
             FROM reconcile_diff('pg.a', 'pg.b', key => 'id'{options})"
        );
        let row = concord.row(&sql).await;
        (row.int("cells"), row.int("rows"))
    };
    let (mut tried, mut faults) = (0, Vec::new());
    for seed in (0..seeds).chain(FURTHER_SEEDS) {
        let tables = draw(&mut StdRng::seed_from_u64(seed));
        pg.execute(&tables).await;
        let hints = "SELECT DISTINCT hint FROM reconcile_explain('pg.a', 'pg.b', key => 'id')
                     WHERE hint IS NOT NULL";
        let before = cells_and_rows("").await;
        for hint in concord.lines(hints).await {
            let after = cells_and_rows(&format!(", {hint}")).await;
            tried += 1;
            if after.0 >= before.0 || after.1 > before.1 {
                faults.push(format!("seed {seed}: {hint} takes {before:?} to {after:?}\n{tables}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(tried > seeds / 2, "only {tried} hints were offered");
}
