//! `infer_key`: which key is chosen, that it is proved, and that it changes no status.

use tempfile::TempDir;

use crate::support::{Concord, Database, Kind, Proxy, literal};

/// A model with no declared key, and a build of it in another order that lacks 667 rows and has two
/// columns changed. Each build numbers its rows by itself.
const MODELS: &str = "
    CREATE TABLE prod AS
    SELECT n AS position, 100000 + n * 7 AS order_ref, 'customer ' || n % 811 AS customer,
           CASE WHEN n <= 667 THEN 'void' ELSE 'new' END AS status, (n % 977)::numeric(10,2) AS amount,
           date '2026-01-01' + n % 200 AS day
    FROM generate_series(1, 7000) n;
    CREATE TABLE dev AS
    SELECT (row_number() OVER (ORDER BY md5(position::text)))::int AS position, order_ref, customer,
           'pending' AS status, (amount + 0.25)::numeric(10,2) AS amount, day
    FROM prod WHERE status <> 'void'";

async fn outcome(concord: &Concord, arguments: &str) -> String {
    let sql = format!(
        "SELECT status, key_columns, key_origin, missing, extra, changed FROM reconcile_content({arguments})"
    );
    concord.row(&sql).await.joined()
}

#[tokio::test]
async fn a_model_is_compared_by_the_column_that_pairs_its_rows() {
    let pg = Database::with(Kind::Postgres, MODELS).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    let sides = "'pg.prod', 'pg.dev'";
    assert_eq!(outcome(&concord, sides).await, "fail|NULL|none|7000|6333|0");
    let inferring = format!("{sides}, infer_key => true");
    assert_eq!(outcome(&concord, &inferring).await, "fail|order_ref|inferred|667|0|6333");
    let findings = format!(
        "SELECT summary, segment, net_difference FROM reconcile_explain({inferring}, ignore_columns => 'position')"
    );
    let expected = [
        "amount differs in 6,333 rows|NULL|1583.25",
        "status differs in 6,333 rows, always new → pending|NULL|NULL",
        "the 667 missing rows are all the keys up to 104,669|status = 'void'|NULL",
    ];
    assert_eq!(concord.lines(&findings).await, expected);
    let by_nearest_rows = format!(
        "SELECT kind, column_name, row_count FROM reconcile_explain({sides}, ignore_columns => 'position')"
    );
    let expected = ["changed|amount|6333", "changed|status|6333", "missing|NULL|667"];
    assert_eq!(concord.lines(&by_nearest_rows).await, expected);
    let pair = "SELECT key_columns, key_origin
        FROM reconcile_pairs('pg', 'pg', tables => 'prod', table_mapping => 'prod = dev', infer_key => true)
        WHERE source_table = 'pg.prod'";
    assert_eq!(concord.lines(pair).await, ["order_ref|inferred"]);
}

#[tokio::test]
async fn a_key_is_proved_on_every_row_of_both_sides() {
    // In its first rows, `line` alone is unique.
    let tables = "
        CREATE TABLE a AS SELECT n / 5500 AS batch, n % 5500 AS line, 'text ' || n % 50 AS note
        FROM generate_series(0, 5999) n;
        CREATE TABLE b AS SELECT batch, line, CASE WHEN line = 7 THEN 'other' ELSE note END AS note FROM a;
        CREATE TABLE twice AS SELECT * FROM b UNION ALL SELECT * FROM b WHERE (batch, line) = (1, 499)";
    let pg = Database::with(Kind::Postgres, tables).await;
    let concord = Concord::over(&[("pg", &pg)]).await;
    for strategy in ["pushdown", "stream"] {
        let options = format!("infer_key => true, strategy => '{strategy}'");
        let by_both = outcome(&concord, &format!("'pg.a', 'pg.b', {options}")).await;
        assert_eq!(by_both, "fail|batch, line|inferred|0|0|2");
        let in_target = outcome(&concord, &format!("'pg.a', 'pg.twice', {options}")).await;
        assert_eq!(in_target, "fail|NULL|none|2|3|0");
        let in_source = outcome(&concord, &format!("'pg.twice', 'pg.a', {options}")).await;
        assert_eq!(in_source, "fail|NULL|none|3|2|0");
    }
    let findings =
        "SELECT kind, summary FROM reconcile_explain('pg.a', 'pg.twice', infer_key => true)";
    let expected = [
        "changed|note differs in 2 rows, if each missing row is paired with its nearest extra row",
        "extra|1 extra duplicate of keys that the source has fewer times",
    ];
    assert_eq!(concord.lines(findings).await, expected);
}

#[tokio::test]
async fn an_inferred_key_changes_no_status() {
    let folder = TempDir::new().unwrap();
    let file = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        literal(path.to_str().unwrap())
    };
    let a = file("a.csv", "code,name,amount\nk1,Ann,1.5\nk2,Bob,2.5\nk3,Cy,3.5\nk4,Cy,4.5\n");
    let shouting =
        file("b.csv", "code,name,amount\nK1,Ann,1.5\nK2,Bob,2.5\nk3,Cy,3.5\nk4,Cy,4.5\n");
    let changed = file("c.csv", "code,name,amount\nk1,Ann,1.5\nk2,Bob,2.5\nk3,Cy,3.5\nk4,Cy,4.6\n");
    let concord = Concord::new().await;
    let known = async |name: &str, infers: bool| {
        let sql = format!(
            "SELECT kind, row_key, column_name, source_value, target_value
             FROM reconcile_diff({a}, {changed}, infer_key => {infers})"
        );
        let mut text = "kind,row_key,column_name,source_value,target_value\n".to_owned();
        for row in concord.rows(&sql).await {
            let quoted = |cell: &Option<String>| {
                format!("\"{}\"", cell.as_deref().unwrap_or("").replace('"', "\"\""))
            };
            text += &(row.cells.iter().map(quoted).collect::<Vec<_>>().join(",") + "\n");
        }
        format!("accept => {}", file(name, &text))
    };
    let by_rows = known("by_rows.csv", false).await;
    for (target, options, expected) in [
        (&shouting, "ignore_case => true", "pass|code|inferred|0|0|0"),
        (&shouting, "normalize => 'relaxed'", "pass|code|inferred|0|0|0"),
        (&changed, "tolerance => 'amount = 0.2'", "pass|code|inferred|0|0|0"),
        (&changed, "tolerance => 'amount = 0.05'", "fail|code|inferred|0|0|1"),
        (&changed, "threshold => 1", "fail|NULL|none|1|1|0"),
        (&changed, &by_rows, "pass|NULL|none|0|0|0"),
    ] {
        let arguments = format!("{a}, {target}, {options}");
        assert_eq!(
            outcome(&concord, &format!("{arguments}, infer_key => true")).await,
            expected,
            "{options}"
        );
        assert_eq!(outcome(&concord, &arguments).await[..4], expected[..4], "{options}");
    }
    let by_key = known("by_key.csv", true).await;
    let accepting = format!("{a}, {changed}, {by_key}, infer_key => true");
    assert_eq!(outcome(&concord, &accepting).await, "pass|code|inferred|0|0|0");
}

#[tokio::test]
async fn under_egress_a_key_is_found_by_its_name_and_counts_alone() {
    let tables = "
        CREATE TABLE a AS SELECT 'canary ' || n AS note, n % 9 AS shop_id, n AS sale_id FROM generate_series(1, 90) n;
        CREATE TABLE b AS SELECT * FROM a;
        UPDATE b SET note = 'canary' WHERE sale_id <= 6";
    let pg = Database::with(Kind::Postgres, tables).await;
    let proxy = Proxy::plain(&pg).await;
    let concord = Concord::new().await;
    concord.add_url("pg", &proxy.url, "egress = 'hashes'").await;
    assert_eq!(
        outcome(&concord, "'pg.a', 'pg.b', infer_key => true").await,
        "fail|sale_id|inferred|0|0|6"
    );
    assert!(!proxy.received_text().contains("canary"));
}

#[tokio::test]
async fn two_rows_of_totals_are_paired() {
    let concord = Concord::new().await;
    let sql = "SELECT column_name, net_difference
        FROM reconcile_explain('SELECT 10 AS n, 200 AS total', 'SELECT 9 AS n, 230 AS total')";
    assert_eq!(concord.lines(sql).await, ["n|-1", "total|30"]);
}
