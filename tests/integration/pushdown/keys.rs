//! A join across sources fetches only the rows of its large side that the small side has keys for.

use tempfile::TempDir;

use super::fetches;
use crate::support::{Concord, Database, Kind, Proxy, literal};

const LARGE: &str = "
    CREATE TABLE large AS SELECT n::bigint AS id, 'Key-' || n AS code, md5(n::text)::uuid AS uid,
      date '2000-01-01' + n AS day, n % 100 AS kind
    FROM generate_series(1, 5000) n;
    INSERT INTO large (kind) VALUES (0);
    ANALYZE";
const SMALL: &str = "
    CREATE TABLE small (id int, code varchar(20), uid uuid, day date);
    INSERT INTO small VALUES (1, 'Key-1', 'eccbc87e-4b5c-e2fe-2830-8fd9f2a7baf3', '2000-01-02'),
      (2, 'key-2', NULL, '2000-01-03'), (2, 'it''s é', NULL, NULL), (NULL, NULL, NULL, NULL),
      (987654321, 'secret-key', NULL, NULL);
    ANALYZE";

async fn rows_from(concord: &Concord, source: &str, sql: &str) -> usize {
    let fetched = fetches(concord, sql).await;
    fetched.iter().filter(|fetch| fetch.source == source).map(|fetch| fetch.rows).sum()
}

#[tokio::test]
async fn the_small_sides_keys_go_to_the_large_side() {
    let large = Database::with(Kind::Postgres, &format!("{SMALL}; {LARGE}")).await;
    let small = Database::with(Kind::Postgres, SMALL).await;
    let concord = Concord::over(&[("a", &large), ("b", &small)]).await;
    for (from, fetched) in [
        ("{s} s JOIN {l} l ON l.id = s.id", 2),
        ("{l} l JOIN {s} s ON l.id = s.id", 2),
        ("{l} l JOIN {s} s ON l.code = s.code", 1),
        ("{l} l JOIN {s} s ON l.uid = s.uid", 1),
        ("{l} l JOIN {s} s ON l.day = s.day AND l.id = s.id + 0", 2),
        ("{l} l JOIN {s} s ON l.id = s.id AND s.code = 'none'", 0),
        ("{s} s LEFT JOIN {l} l ON l.id = s.id", 2),
        ("{l} l RIGHT JOIN {s} s ON l.id = s.id", 2),
        ("{l} l WHERE id IN (SELECT id FROM {s}) AND reverse(code) <> ''", 2),
        ("{s} s WHERE NOT EXISTS (SELECT 1 FROM {l} l WHERE l.id = s.id)", 2),
        (
            "{s} s JOIN (SELECT kind, count(*) n FROM {l} GROUP BY 1) l ON l.kind = s.id WHERE n > 0",
            2,
        ),
        // These need the rows that have no partner.
        ("{l} l LEFT JOIN {s} s ON l.id = s.id", 5001),
        ("{s} s FULL JOIN {l} l ON l.id = s.id", 5001),
        ("{s} s WHERE id NOT IN (SELECT id FROM {l})", 5001),
    ] {
        let sql = |small, large| {
            format!("SELECT count(*) FROM {}", from.replace("{s}", small).replace("{l}", large))
        };
        let expected = large.query(&sql("small", "large")).await[0].joined();
        let sql = sql("b.small", "a.large");
        assert_eq!(concord.lines(&sql).await, [expected], "{sql}");
        assert_eq!(rows_from(&concord, "a", &sql).await, fetched, "{sql}");
    }
    let plan = "EXPLAIN ANALYZE SELECT * FROM b.small JOIN a.large USING (code)";
    assert!(!concord.lines(plan).await.concat().contains("secret-key"));
}

#[tokio::test]
async fn keys_go_from_a_file_to_mariadb_unless_they_are_many() {
    let table = "CREATE TABLE large (id int PRIMARY KEY, code varchar(20) CHARACTER SET latin1);
                 INSERT INTO large SELECT seq, concat('é', seq) FROM seq_1_to_12000; ANALYZE TABLE large";
    let large = Database::with(Kind::Mysql, table).await;
    let concord = Concord::over(&[("my", &large)]).await;
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("keys.csv");
    std::fs::write(&path, "id,code\n1,é1\n2,É2\n3,雪\n").unwrap();
    let file = literal(path.to_str().unwrap());
    for (from, count, fetched) in [
        (format!("my.large JOIN {file} f USING (id)"), "3", 3),
        (format!("my.large JOIN {file} f USING (code)"), "1", 1),
        ("generate_series(2, 11000) g(id) JOIN my.large USING (id)".into(), "10999", 12000),
    ] {
        let sql = format!("SELECT count(*) FROM {from}");
        assert_eq!(concord.lines(&sql).await, [count], "{sql}");
        assert_eq!(rows_from(&concord, "my", &sql).await, fetched, "{sql}");
    }
}

#[tokio::test]
async fn a_join_in_one_source_runs_there_without_the_terms_that_cannot() {
    let database = Database::with(Kind::Postgres, &format!("{SMALL}; {LARGE}")).await;
    let concord = Concord::over(&[("a", &database)]).await;
    let sql = "SELECT count(*) FROM a.large l JOIN a.small s
               ON l.id = s.id AND l.day <= s.day AND reverse(l.code) = reverse(s.code)";
    assert_eq!(concord.lines(sql).await, ["1"]);
    assert_eq!(rows_from(&concord, "a", sql).await, 2);
}

#[tokio::test]
async fn each_round_of_a_recursion_finds_its_rows() {
    let large = Database::with(Kind::Postgres, LARGE).await;
    let concord = Concord::over(&[("a", &large)]).await;
    let sql = "WITH RECURSIVE r(id) AS (
                 SELECT 1::bigint UNION ALL SELECT l.id + 1 FROM r JOIN a.large l USING (id) WHERE l.id < 4)
               SELECT count(*) FROM r";
    assert_eq!(concord.lines(sql).await, ["4"]);
}

#[tokio::test]
async fn nothing_goes_from_a_source_with_egress_hashes_to_another() {
    let large = Database::with(Kind::Postgres, LARGE).await;
    let small = Database::with(Kind::Postgres, SMALL).await;
    let proxy = Proxy::plain(&large).await;
    let concord = Concord::over(&[("open", &small)]).await;
    concord.add_url("closed", &small.url, "egress = 'hashes'").await;
    concord.add_url("a", &proxy.url, "").await;
    let digest = concord.lines("SELECT recon_hash(id) FROM open.small WHERE id = 987654321").await;
    for (source, is_sent) in [("closed", false), ("open", true)] {
        let sql = format!(
            "SELECT count(*) FROM (SELECT recon_hash(id) AS h FROM {source}.small) s
             JOIN (SELECT recon_hash(id) AS h FROM a.large) l USING (h)"
        );
        assert_eq!(concord.lines(&sql).await, ["4"]);
        assert_eq!(proxy.sent_text().contains(&digest[0]), is_sent, "{source}");
    }
    proxy.reset();
    let refusal =
        concord.error("SELECT count(*) FROM closed.small JOIN a.large USING (code)").await;
    assert!(refusal.to_string().contains("egress = 'hashes'"), "{refusal}");
    assert!(!proxy.sent_text().contains("secret-key"));
}
