//! A table on PostgreSQL and its copy on any engine.

use crate::support::{ClickHouse, Concord, Database, Kind, Row, Warehouse, literal};

/// The server that holds the copy. Its tables are dropped with it.
pub trait Target {
    async fn execute(&self, sql: &str);

    /// Makes a table with these columns, and gives its name.
    async fn create_table(&self, columns: &str) -> String {
        let name = format!("t{:012x}", rand::random::<u64>() >> 16);
        self.execute(&format!("CREATE TABLE {name} ({columns})")).await;
        name
    }

    /// Each row is a list of values.
    async fn insert(&self, table: &str, rows: &[String]) {
        self.execute(&format!("INSERT INTO {table} VALUES ({})", rows.join("), ("))).await;
    }

    /// What stands between the quotes of a text constant.
    fn escape(&self, text: &str) -> String {
        text.replace('\'', "''")
    }

    fn null(&self, _type: &str) -> String {
        "NULL".into()
    }

    /// Whether statements are so quick that every test can run all its steps.
    fn is_quick(&self) -> bool {
        true
    }

    fn can_update(&self) -> bool {
        true
    }

    /// Whether it has a timestamp that is no instant, and so can be read in a time zone.
    fn has_wall_clock_times(&self) -> bool {
        true
    }
}

impl Target for ClickHouse {
    async fn execute(&self, sql: &str) {
        self.lines(sql).await;
    }

    async fn create_table(&self, columns: &str) -> String {
        let name = format!("t{:012x}", rand::random::<u64>() >> 16);
        self.lines(&format!("CREATE TABLE {name} ({columns}) ENGINE = MergeTree ORDER BY ()"))
            .await;
        name
    }

    fn escape(&self, text: &str) -> String {
        let quoted = concord_dialects::clickhouse::quote_text(text);
        quoted[1..quoted.len() - 1].into()
    }

    fn has_wall_clock_times(&self) -> bool {
        false
    }
}

impl Target for Database {
    async fn execute(&self, sql: &str) {
        Database::execute(self, sql).await;
    }

    fn escape(&self, text: &str) -> String {
        let text = text.replace('\'', "''");
        if self.kind == Kind::Mysql { text.replace('\\', "\\\\") } else { text }
    }
}

impl Target for Warehouse {
    async fn execute(&self, sql: &str) {
        Warehouse::execute(self, sql).await;
    }

    /// Snowflake's `VALUES` takes no call of `PARSE_JSON`.
    async fn insert(&self, table: &str, rows: &[String]) {
        let rows = match self.url.starts_with("snowflake") {
            true => format!("SELECT {}", rows.join(" UNION ALL SELECT ")),
            false => format!("VALUES ({})", rows.join("), (")),
        };
        self.execute(&format!("INSERT INTO {table} {rows}")).await;
    }

    fn escape(&self, text: &str) -> String {
        let quoted = match self.url.starts_with("trino") {
            true => concord_dialects::trino::quote_text(text),
            false => concord_dialects::snowflake::quote_text(text),
        };
        quoted[1..quoted.len() - 1].into()
    }

    /// In `VALUES`, Sail cannot bring a bare NULL to a nested type.
    fn null(&self, ty: &str) -> String {
        if ty.contains('<') { format!("CAST(NULL AS {ty})") } else { "NULL".into() }
    }

    fn is_quick(&self) -> bool {
        false
    }

    /// Spark has no Delta here, and Trino's tables in memory take only inserts.
    fn can_update(&self) -> bool {
        let is_spark = std::env::var_os("CONCORD_TEST_SPARK").is_some();
        !(self.url.starts_with("databricks") && is_spark || self.url.contains("catalog=memory"))
    }
}

/// A column's type on PostgreSQL and on the copy, and the copy's SQL for a value whose text is `?`.
#[derive(Clone, Copy)]
pub struct Column<'a>(pub &'a str, pub &'a str, pub &'a str);

/// An id, and a cell for each column. Bytes are written as `\x00ff`.
pub type TableRow = (usize, Vec<Option<String>>);

/// Makes a table of `id`, `c0`, `c1` and so on, and gives its name.
pub async fn load(copy: &impl Target, columns: &[Column<'_>], rows: &[TableRow]) -> String {
    let table = copy.create_table(&definition(columns.iter().map(|column| column.1))).await;
    let sql = |at: usize, text: Option<&str>| match text {
        Some(text) => columns[at].2.replace('?', &copy.escape(text.trim_start_matches("\\x"))),
        None => copy.null(columns[at].1),
    };
    copy.insert(&table, &value_lists(rows, sql)).await;
    table
}

fn definition<'a>(types: impl Iterator<Item = &'a str>) -> String {
    let columns: String = types.enumerate().map(|(at, ty)| format!(", c{at} {ty}")).collect();
    format!("id INT{columns}")
}

fn value_lists(rows: &[TableRow], sql: impl Fn(usize, Option<&str>) -> String) -> Vec<String> {
    let cell = |(at, text): (usize, &Option<String>)| format!(", {}", sql(at, text.as_deref()));
    let list = |(id, cells): &TableRow| {
        format!("{id}{}", cells.iter().enumerate().map(cell).collect::<String>())
    };
    rows.iter().map(list).collect()
}

/// The table on PostgreSQL is `pg.original`, and the copy's source is `dw`.
pub struct Migration {
    pub concord: Concord,
    pub table: String,
    original: Database,
}

impl Migration {
    /// The copy is reached through `url`.
    pub async fn new(
        copy: &impl Target,
        url: &str,
        columns: &[Column<'_>],
        rows: [&[TableRow]; 2],
    ) -> Self {
        Self::of(load(copy, columns, rows[1]).await, url, columns, rows[0]).await
    }

    /// For a copy that [`load`] has made.
    pub async fn of(table: String, url: &str, columns: &[Column<'_>], rows: &[TableRow]) -> Self {
        let columns = definition(columns.iter().map(|column| column.0));
        let create = format!("CREATE TABLE original ({columns}, PRIMARY KEY (id))");
        let original = Database::with(Kind::Postgres, &create).await;
        let concord = Concord::over(&[("pg", &original)]).await;
        concord.add_url("dw", url, "").await;
        let migration = Self { concord, table, original };
        migration.replace_original(rows).await;
        migration
    }

    pub async fn replace_original(&self, rows: &[TableRow]) {
        self.original.execute("DELETE FROM original").await;
        self.original
            .insert("original", &value_lists(rows, |_, text| text.map_or("NULL".into(), literal)))
            .await;
    }

    /// A call of a check on the two tables. Each of `options` starts with a comma.
    pub fn call(&self, function: &str, options: &str) -> String {
        format!("{function}('pg.original', 'dw.{}'{options})", self.table)
    }

    pub async fn content(&self, options: &str) -> Row {
        self.concord
            .row(&format!("SELECT * FROM {}", self.call("reconcile_content", options)))
            .await
    }

    /// The id and the column of each difference.
    pub async fn differences(&self, options: &str) -> Vec<String> {
        let call = self.call("reconcile_diff", options);
        let id = "CAST(regexp_replace(row_key, '[^0-9]', '', 'g') AS int)";
        self.concord.lines(&format!("SELECT {id}, kind, column_name FROM {call} ORDER BY 1")).await
    }

    /// `figures` are two or more columns of the check.
    pub async fn answer(&self, function: &str, options: &str, figures: &str) -> Vec<String> {
        let call = self.call(function, options);
        self.concord.lines(&format!("SELECT {figures} FROM {call} ORDER BY 1, 2")).await
    }

    /// Whatever the servers work out must be what is worked out here from the rows.
    pub async fn assert_as_streamed(&self, function: &str, options: &str, figures: &str) {
        let pushed = self.answer(function, options, figures).await;
        let streamed = self.answer(function, &format!("{options}{STREAMED}"), figures).await;
        let unlike: Vec<_> = pushed.iter().zip(&streamed).filter(|(a, b)| a != b).collect();
        assert!(!pushed.is_empty() && pushed == streamed, "{function}{options}: {unlike:#.200?}");
    }

    pub async fn repair(&self, copy: &impl Target, options: &str) {
        let call = self.call("reconcile_repair", options);
        for row in self.concord.rows(&format!("SELECT * FROM {call}")).await {
            copy.execute(row["statement"].trim_end_matches(';')).await;
        }
    }
}

pub const PUSHED: &str = ", strategy => 'pushdown'";
pub const STREAMED: &str = ", strategy => 'stream'";

/// `columns` are of text, of a number with two decimals, and of a timestamp without a zone.
pub async fn planted_differences_are_found(
    copy: &impl Target,
    url: &str,
    columns: [Column<'_>; 3],
) {
    let order = |id: usize| {
        let customer = (!id.is_multiple_of(50)).then(|| format!("Zoë's \"{}\"", id % 3));
        let placed = format!("2030-07-01 0{}:30:00.25", id % 10);
        (id, vec![customer, Some(format!("{id}.50")), Some(placed)])
    };
    let original: Vec<_> = (0..120).map(order).collect();
    let mut copied = original.clone();
    for (id, column, value) in [
        (10, 0, "ZOË'S \"1\""),
        (20, 0, "Zoë's \"2\" "),
        (30, 1, "30.51"),
        (50, 0, "NULL"),
        (70, 2, "2030-07-01 00:30:00.26"),
    ] {
        copied[id].1[column] = Some(value.into());
    }
    copied.remove(90);
    copied.push(order(500));
    let migration = Migration::new(copy, url, &columns, [&original, &copied]).await;
    let concord = &migration.concord;

    let verdict = migration.content(PUSHED).await;
    assert_eq!(verdict.counts(), (1, 1, 5), "{verdict:?}");
    let drilldown = format!("native_query('dw', {})", literal(&verdict["target_drilldown_sql"]));
    let drilled = concord.row(&format!("SELECT count(*) FROM {drilldown}")).await.int("count");
    assert!((6..60).contains(&drilled), "{drilled}");
    let changed = ["10|changed|c0", "20|changed|c0", "30|changed|c1", "50|changed|c0"];
    let expected = [&changed[..], &["70|changed|c2", "90|missing|NULL", "500|extra|NULL"]].concat();
    assert_eq!(migration.differences(PUSHED).await, expected);

    for (options, counts) in [
        (", key => ['c1']", (2, 2, 4)),
        (", key => ['c0', 'id']", (4, 4, 2)),
        (", normalize => 'relaxed', tolerance => ['c1 = 0.01']", (1, 1, 2)),
        (", filter => 'id < 25', buckets => 3", (0, 0, 2)),
        (", source_time_zone => 'Europe/Paris', target_time_zone => '+02:00'", (1, 1, 5)),
        (", source_time_zone => '+02:00', target_time_zone => 'Europe/Paris'", (1, 1, 5)),
        (", window_column => 'c2', window_from => '2030-07-01 00:45:00'", (0, 0, 0)),
        (", window_column => 'c2', window_to => '2030-07-01 00:30:00.25'", (1, 1, 5)),
        (", window_column => 'id', window_from => 20, window_to => 90", (1, 0, 3)),
    ] {
        if options.contains("target_time_zone") && !copy.has_wall_clock_times() {
            continue;
        }
        let verdict = migration.content(&format!("{PUSHED}{options}")).await;
        assert_eq!(verdict.counts(), counts, "{options}: {verdict:?}");
    }

    for (function, options, figures) in [
        ("reconcile_content", ", group_by => ['c0']", "group_key, target_rows, differences"),
        (
            "reconcile_metric",
            ", metric => 'sum', column_name => 'c1', group_by => ['c0']",
            "group_key, target_value",
        ),
        ("reconcile_profile", "", "column_name, statistic, target_value"),
        ("reconcile_columns", "", "column_name, status"),
    ] {
        migration.assert_as_streamed(function, options, figures).await;
    }
    let schema = migration.call("reconcile_schema", "");
    assert_eq!(concord.lines(&format!("SELECT category FROM {schema}")).await, ["matched"; 4]);

    if copy.can_update() {
        migration.repair(copy, "").await;
        assert_eq!(&migration.content(PUSHED).await["status"], "pass");
    }
}
