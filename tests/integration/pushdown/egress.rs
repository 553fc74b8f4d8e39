//! Under `egress = 'hashes'`, no shape of query brings a value out of a source.

use concord_error::ErrorKind;

use crate::support::{Concord, Database, Kind, Proxy};

const TABLES: &str = "
    CREATE TABLE staff (id int PRIMARY KEY, team int, name varchar(20), salary int, born date);
    INSERT INTO staff VALUES (1, 1, 'secret-one', 100, '1971-03-04'), (2, 1, 'secret-two', 300, NULL),
      (3, 2, 'secret-two', 50, NULL);
    CREATE TABLE teams (id int PRIMARY KEY, title varchar(20));
    INSERT INTO teams VALUES (1, 'secret-team')";

const REFUSED: &[&str] = &[
    "SELECT name FROM staff ORDER BY salary DESC LIMIT 1",
    "SELECT s.name FROM staff s JOIN teams t ON t.id = s.team",
    "SELECT CASE WHEN id = 1 THEN name END FROM staff",
    "SELECT name LIKE 's%' FROM staff",
    "SELECT salary + 0 FROM staff",
    "SELECT max(name) FILTER (WHERE id = 1) FROM staff",
    "SELECT bool_or(salary > 99) FROM staff",
    "SELECT date_trunc('month', born), count(*) FROM staff GROUP BY 1",
    "SELECT sum(salary) FROM staff GROUP BY id",
    "SELECT sum(salary) FROM staff GROUP BY id ORDER BY 1 DESC LIMIT 1",
    "SELECT sum(top) FROM (SELECT max(salary) AS top FROM staff) t",
    "SELECT sum(salary) FROM (SELECT salary FROM staff ORDER BY salary DESC LIMIT 1) t",
    "SELECT sum(salary) FROM staff WHERE salary = (SELECT max(salary) FROM staff)",
    "SELECT sum(a.salary) FROM staff a WHERE NOT EXISTS (SELECT 1 FROM staff b WHERE b.salary > a.salary)",
    "SELECT sum(extract(year FROM born)) FROM staff",
    "SELECT count(*) FROM staff WHERE name::int > 0",
];

const ANSWERED: &[(&str, &str)] = &[
    ("SELECT count(*) FROM staff s JOIN teams t ON t.id = s.team", "2"),
    ("SELECT count(*) FROM staff WHERE name LIKE '%wo'", "2"),
    (
        "SELECT count(*) FILTER (WHERE team = 1), sum(CASE WHEN id > 1 THEN salary END) FROM staff",
        "2|350",
    ),
    ("SELECT avg(salary) = 150 FROM staff", "true"),
    ("SELECT count(*) FROM (SELECT name FROM staff GROUP BY 1 HAVING count(*) > 1) t", "1"),
    ("SELECT max(n) FROM (SELECT count(*) AS n FROM staff GROUP BY recon_hash(team)) t", "2"),
];

#[tokio::test]
async fn only_counts_sums_and_digests_leave() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        let database = Database::with(kind, TABLES).await;
        let proxy = Proxy::plain(&database).await;
        let concord = Concord::new().await;
        concord.add_url("db", &proxy.url, "egress = 'hashes'").await;
        concord.execute("SET search_path = db").await;
        for sql in REFUSED {
            assert_eq!(concord.error(sql).await.kind, ErrorKind::PermissionDenied, "{sql}");
        }
        for (sql, answer) in ANSWERED {
            assert_eq!(concord.lines(sql).await, [*answer], "{sql}");
        }
        assert!(!proxy.received_text().contains("secret"));
    }
}
