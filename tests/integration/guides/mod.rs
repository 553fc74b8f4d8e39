//! Each guide of the manual can be followed to its end, on real databases and with the real tools.

mod dbt;
mod follower;

use self::follower::Follower;
use crate::support::{
    Database, Kind, assert_contains, eventually, literal, repository_path, service_variable,
};

fn input(name: &str) -> String {
    std::fs::read_to_string(repository_path("tests/cases/guides").join(name)).unwrap()
}

#[tokio::test]
async fn a_migration_is_mended_and_signed_off() {
    let on = async |name: &str| {
        let server = service_variable(&format!("CONCORD_TEST_{name}_URL"));
        let database = Database::on_server(Kind::Postgres, server, "").await;
        database.execute(&input("shop.sql")).await;
        database
    };
    let (old, new) = tokio::join!(on("PRIMARY"), on("SUBSCRIBER"));
    old.execute("CREATE PUBLICATION shop FOR ALL TABLES").await;
    new.execute("ALTER TABLE orders DROP CONSTRAINT orders_customer_fkey").await;
    new.execute("TRUNCATE orders, customers RESTART IDENTITY").await;
    let (name, from) = (&old.name, literal(&old.url));
    new.execute(&format!("CREATE SUBSCRIPTION {name} CONNECTION {from} PUBLICATION shop")).await;
    let copying = "SELECT 1 FROM pg_subscription_rel WHERE srsubstate <> 'r'";
    eventually("the tables are copied", async || new.query(copying).await.is_empty()).await;
    new.execute("UPDATE orders SET total = 0 WHERE id = 7").await;

    let reader = Follower::new(&[("OLD", &old.url), ("NEW", &new.url)]);
    let outputs = reader.follow("migration", &[0, 1, 1, 0, 0, 0]).await;
    assert_contains(&outputs[1], &["1 changed", "orders_customer_fkey", "sequence of id"]);
    new.execute(&format!("DROP SUBSCRIPTION {name}")).await;
}

#[tokio::test]
async fn a_lake_load_is_checked() {
    let shop = Database::with(Kind::Postgres, &input("shop.sql")).await;
    let reader = Follower::new(&[("SHOP", &shop.url), ("LAKE", "./lake")]);
    let python = service_variable("CONCORD_TEST_WRITERS_PYTHON");
    let load = repository_path("tests/writers/lake_load.py");
    reader.run(&format!("'{python}' '{}' \"$SHOP\" lake", load.display())).await.exits(0);
    let outputs = reader.follow("lake", &[0, 1, 1, 1]).await;
    assert_contains(&outputs[0], &["_loaded_at"]);
    assert_contains(&outputs[1], &["2026-03-01", "2026-03-02"]);
    assert_contains(&outputs[3], &["orders", "10 rows missing, 100 extra"]);
}

#[tokio::test]
async fn a_ledger_is_reconciled_with_a_statement() {
    let books = Database::with(Kind::Postgres, &input("ledger.sql")).await;
    let reader = Follower::new(&[("BOOKS", &books.url)]);
    reader.save("statement.csv", &input("statement.csv"));
    reader.follow("ledger", &[0, 1, 0, 1, 0]).await;
    let record = std::fs::read_to_string(reader.path().join("march.html")).unwrap();
    assert_contains(&record, &["FEE-0326", "INV-1003", "INV-1006"]);

    let late = "UPDATE payments SET booked_on = booked_on - 2 WHERE reference = 'INV-1002'";
    books.execute(late).await;
    let check = "concord diff --state books.db --pair bank --accept explained.csv";
    reader.run(check).await.exits(1);
    let edit = r#"sed -i "s/^  key =/  tolerance = ['booked_on = 2 days'], key =/" books.sql"#;
    reader
        .run(&format!("{edit}; concord sql --state books.db -f books.sql; {check}"))
        .await
        .exits(0);
}

#[tokio::test]
async fn an_airflow_task_fails_on_a_difference() {
    let sql = input("shop.sql");
    let (shop, dw) =
        tokio::join!(Database::with(Kind::Postgres, &sql), Database::with(Kind::Postgres, &sql));
    dw.execute("UPDATE orders SET total = 0 WHERE id = 150").await;
    let reader = Follower::new(&[
        ("SHOP", &shop.url),
        ("DW", &dw.url),
        ("AIRFLOW_PASSWORD", "for-the-scheduler"),
        ("AIRFLOW__CORE__LOAD_EXAMPLES", "false"),
    ]);
    let home = reader.path().display().to_string();
    let reader = reader.with("AIRFLOW_HOME", &home);
    reader.install("airflow", service_variable("CONCORD_TEST_AIRFLOW").as_ref());
    reader.run("airflow db migrate").await.exits(0);
    reader.follow("airflow", &[0, 1]).await;
}
