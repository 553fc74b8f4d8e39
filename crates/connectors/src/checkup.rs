//! What `concord doctor` asks each engine, and what it advises there.

/// One engine's statements and advice. In them, `{mark}` stands for a word that no other statement
/// has, and `{schema}` and `{table}` for quoted names. `{table}` includes its schema.
#[derive(Debug)]
pub struct Checkup {
    /// Waits for a minute, and does no work. `None` for an engine that has no such statement.
    pub wait: Option<&'static str>,
    /// Counts the statements under way in other sessions that have the mark.
    pub count_waiting: Option<&'static str>,
    /// What lets the login run `count_waiting`, where that needs a grant.
    pub grant_activity: Option<&'static str>,
    /// What lets the login read a table.
    pub grant_read: Option<&'static str>,
    /// Whether a name that is written without quotes is stored in upper case.
    pub has_upper_case_names: bool,
    /// What lets the login see the values behind a mask.
    pub grant_unmask: Option<&'static str>,
    /// What gives checks a snapshot, where they may have none.
    pub enable_snapshots: Option<&'static str>,
    /// What gives a driver that cannot cancel the means to.
    pub enable_cancel: Option<&'static str>,
    pub optional_grants: &'static [OptionalGrant],
}

/// A grant without which checks are right, but slower.
#[derive(Debug)]
pub struct OptionalGrant {
    /// A query that the server refuses without it.
    pub probe: &'static str,
    /// What happens without it.
    pub consequence: &'static str,
    pub grant: &'static str,
}

impl Checkup {
    /// For the engine of the [`crate::Driver`] that has this name.
    pub fn for_driver(name: &str) -> Option<&'static Self> {
        Some(match name {
            "postgres" => &POSTGRES,
            "mysql" => &MYSQL,
            "sqlite" => &BASE,
            "sqlserver" => &SQL_SERVER,
            "oracle" => &ORACLE,
            "snowflake" => &SNOWFLAKE,
            "databricks" => &DATABRICKS,
            "clickhouse" => &CLICKHOUSE,
            "trino" => &TRINO,
            _ => return None,
        })
    }
}

const BASE: Checkup = Checkup {
    wait: None,
    count_waiting: None,
    grant_activity: None,
    grant_read: None,
    has_upper_case_names: false,
    grant_unmask: None,
    enable_snapshots: None,
    enable_cancel: None,
    optional_grants: &[],
};

const POSTGRES: Checkup = Checkup {
    wait: Some("SELECT pg_sleep(60)::text AS {mark}"),
    count_waiting: Some(
        "SELECT count(*)::text FROM pg_stat_activity WHERE state = 'active' \
         AND pid <> pg_backend_pid() AND query LIKE '%{mark}%'",
    ),
    grant_read: Some(
        "GRANT USAGE ON SCHEMA {schema} TO <login>; GRANT SELECT ON {table} TO <login>;",
    ),
    ..BASE
};

const MYSQL: Checkup = Checkup {
    wait: Some("SELECT SLEEP(60) AS {mark}"),
    count_waiting: Some(
        "SELECT COUNT(*) FROM information_schema.processlist WHERE id <> CONNECTION_ID() \
         AND info LIKE '%{mark}%'",
    ),
    grant_read: Some("GRANT SELECT ON {table} TO <login>;"),
    enable_snapshots: Some("ALTER TABLE {table} ENGINE = InnoDB;"),
    ..BASE
};

const SQL_SERVER: Checkup = Checkup {
    wait: Some("WAITFOR DELAY '00:01:00'; SELECT 1 AS {mark}"),
    count_waiting: Some(
        "SELECT COUNT(*) FROM sys.dm_exec_requests r CROSS APPLY sys.dm_exec_sql_text(r.sql_handle) t \
         WHERE r.session_id <> @@SPID AND t.text LIKE N'%{mark}%'",
    ),
    grant_activity: Some("GRANT VIEW SERVER STATE TO <login>;"),
    grant_read: Some("GRANT SELECT ON {table} TO <login>;"),
    grant_unmask: Some("GRANT UNMASK TO <login>;"),
    enable_snapshots: Some("ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON;"),
    ..BASE
};

const ORACLE: Checkup = Checkup {
    wait: Some(
        "WITH FUNCTION concord_wait RETURN NUMBER IS BEGIN DBMS_SESSION.SLEEP(60); RETURN 1; END; \
         SELECT concord_wait AS {mark} FROM DUAL",
    ),
    count_waiting: Some(
        "SELECT TO_CHAR(COUNT(*)) FROM v$session s JOIN v$sql q ON q.sql_id = s.sql_id \
         WHERE s.status = 'ACTIVE' AND s.sid <> SYS_CONTEXT('USERENV', 'SID') \
         AND q.sql_text LIKE '%{mark}%'",
    ),
    grant_activity: Some("GRANT SELECT_CATALOG_ROLE TO <login>;"),
    grant_read: Some("GRANT READ ON {table} TO <login>;"),
    has_upper_case_names: true,
    grant_unmask: Some("GRANT EXEMPT REDACTION POLICY TO <login>;"),
    enable_cancel: Some("Install Oracle Instant Client, and put driver=oci in the URL."),
    optional_grants: &[OptionalGrant {
        probe: "SELECT RAWTOHEX(SYS.DBMS_CRYPTO.HASH(TO_CLOB('a'), 2)) FROM DUAL",
        consequence: "a table with a LOB column is read whole, and hashed locally",
        grant: "GRANT EXECUTE ON sys.dbms_crypto TO <login>;",
    }],
    ..BASE
};

const SNOWFLAKE: Checkup = Checkup {
    wait: Some("SELECT SYSTEM$WAIT(60) AS {mark}"),
    count_waiting: Some(
        "SELECT COUNT(*) FROM TABLE(INFORMATION_SCHEMA.QUERY_HISTORY_BY_USER()) \
         WHERE execution_status = 'RUNNING' AND query_text LIKE 'SELECT SYSTEM$WAIT%{mark}%'",
    ),
    grant_read: Some(
        "GRANT USAGE ON SCHEMA {schema} TO ROLE <role>; GRANT SELECT ON {table} TO ROLE <role>;",
    ),
    has_upper_case_names: true,
    enable_snapshots: Some("ALTER TABLE {table} SET DATA_RETENTION_TIME_IN_DAYS = 1;"),
    ..BASE
};

const DATABRICKS: Checkup = Checkup {
    wait: Some("SELECT reflect('java.lang.Thread', 'sleep', 60000L) AS {mark}"),
    grant_read: Some(
        "GRANT USE SCHEMA ON SCHEMA {schema} TO <login>; GRANT SELECT ON {table} TO <login>;",
    ),
    ..BASE
};

const CLICKHOUSE: Checkup = Checkup {
    wait: Some(
        "SELECT sum(sleepEachRow(0.2)) AS {mark} FROM numbers(300) SETTINGS max_block_size = 1",
    ),
    count_waiting: Some(
        "SELECT count() FROM system.processes WHERE query LIKE 'SELECT sum(sleepEachRow%{mark}%'",
    ),
    grant_activity: Some("GRANT SELECT ON system.processes TO <login>;"),
    grant_read: Some("GRANT SELECT ON {table} TO <login>;"),
    ..BASE
};

/// Trino has no statement that waits without working.
const TRINO: Checkup = Checkup { grant_read: Some("GRANT SELECT ON {table} TO <login>;"), ..BASE };
