//! Reads the state of a replica and of its source's binary log. A position is a file and an offset,
//! which a replica tracks with or without GTIDs.

use std::collections::HashMap;

use concord_error::{Result, error};
use mysql_async::prelude::Queryable;
use mysql_async::{Row, Value};

use super::{Session, lost};
use crate::TableEntry;
use crate::replication::{Feed, Link, LinkState, LogPosition, RunningServer, Upstream};

const SYNTAX_ERROR: u16 = 1064;
const PRIVILEGE_NEEDED: u16 = 1227;

/// A row of a `SHOW`, by its columns' older names: with `Master` and `Slave` in them.
struct Status(HashMap<String, String>);

impl Status {
    fn new(row: Row) -> Self {
        let cell = |(at, column): (usize, &mysql_async::Column)| {
            let name = column.name_str().replace("Source", "Master").replace("Replica_", "Slave_");
            match row.as_ref(at) {
                Some(Value::Bytes(bytes)) => (name, String::from_utf8_lossy(bytes).into_owned()),
                _ => (name, String::new()),
            }
        };
        Self(row.columns_ref().iter().enumerate().map(cell).collect())
    }

    fn get(&self, column: &str) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    fn list(&self, column: &str) -> Vec<&str> {
        self.get(column).split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    fn position(&self, file: &str, offset: &str) -> Option<LogPosition> {
        let file = self.get(file).to_owned();
        let number = file.rsplit('.').next()?.parse().ok()?;
        Some(LogPosition::Binlog { number, offset: self.get(offset).parse().ok()?, file })
    }

    /// Whether a pair of options such as `Binlog_Do_DB` and `Binlog_Ignore_DB` leaves out a schema.
    fn leaves_out_schema(&self, prefix: &str, schema: &str) -> bool {
        let only = self.list(&format!("{prefix}_Do_DB"));
        match only.is_empty() {
            true => self.list(&format!("{prefix}_Ignore_DB")).contains(&schema),
            false => !only.contains(&schema),
        }
    }
}

impl Session {
    /// Runs the first of these statements that the server knows.
    async fn show(&mut self, statements: &[&str]) -> Result<Vec<Status>> {
        for sql in statements {
            match self.connection.query::<Row, _>(*sql).await {
                Ok(rows) => return Ok(rows.into_iter().map(Status::new).collect()),
                Err(mysql_async::Error::Server(reply)) if reply.code == SYNTAX_ERROR => {}
                Err(mysql_async::Error::Server(reply)) if reply.code == PRIVILEGE_NEEDED => {
                    let right = match self.is_mariadb {
                        true => "SLAVE MONITOR and BINLOG MONITOR",
                        false => "REPLICATION CLIENT",
                    };
                    return Err(error!(PermissionDenied, "the login may not run {sql}")
                        .with_hint(format!("Grant {right}.")));
                }
                Err(cause) => return Err(lost(cause)),
            }
        }
        Err(error!(Unsupported, "the server does not know {}", statements.join(" or ")))
    }

    pub(super) async fn identify(&mut self) -> Result<Option<RunningServer>> {
        let uptime = self.show(&["SHOW GLOBAL STATUS LIKE 'Uptime'"]).await?.pop();
        let sql = "SELECT UNIX_TIMESTAMP() AS clock,
            CONCAT_WS(' ', @@hostname, @@port, @@server_id, @@datadir) AS name";
        let server = self.show(&[sql]).await?.pop();
        Ok(server.zip(uptime).and_then(|(server, uptime)| {
            let [now, age] = [server.get("clock"), uptime.get("Value")].map(str::parse::<i64>);
            let started_at = now.ok()?.checked_sub(age.ok()?)?;
            Some(RunningServer { name: server.get("name").into(), started_at })
        }))
    }

    /// One for each channel.
    pub(super) async fn channels(&mut self, table: &TableEntry) -> Result<Vec<Link>> {
        let statements = match self.is_mariadb {
            true => &["SHOW ALL SLAVES STATUS"][..],
            false => &["SHOW REPLICA STATUS", "SHOW SLAVE STATUS"],
        };
        Ok(self.show(statements).await?.iter().map(|status| link(status, table)).collect())
    }

    /// `None` unless the link reads this server's log.
    pub(super) async fn binary_log(
        &mut self,
        upstream: &Upstream,
        table: Option<&TableEntry>,
    ) -> Result<Option<Feed>> {
        let Upstream::Binlog { server, schema } = upstream else { return Ok(None) };
        if !self.is_known_as(server).await? {
            return Ok(None);
        }
        let statements = match self.is_mariadb {
            true => &["SHOW MASTER STATUS"][..],
            false => &["SHOW BINARY LOG STATUS", "SHOW MASTER STATUS"],
        };
        let Some(status) = self.show(statements).await?.pop() else { return Ok(None) };
        let gap = table.and_then(|table| {
            if table.schema != *schema {
                return Some(format!("it takes the table from database \"{schema}\""));
            }
            let is_left_out = status.leaves_out_schema("Binlog", schema);
            is_left_out.then(|| format!("the source's binary log leaves out database \"{schema}\""))
        });
        let feed =
            |end: LogPosition| Feed { written: end.clone(), flushed: end, confirmed: None, gap };
        Ok(status.position("File", "Position").map(feed))
    }

    /// A replica knows its source by its UUID where both are MySQL, and else by its number.
    async fn is_known_as(&mut self, name: &str) -> Result<bool> {
        let sql = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_id', 'server_uuid')";
        Ok(self.show(&[sql]).await?.iter().any(|variable| variable.get("Value") == name))
    }
}

fn link(status: &Status, table: &TableEntry) -> Link {
    let channel = [status.get("Connection_name"), status.get("Channel_Name")].concat();
    // The text of an error may quote a row, so only its number is given.
    let stopped = |thread: &str| match status.get(&format!("Last_{thread}_Errno")) {
        "" | "0" => format!("has its {thread} thread stopped"),
        code => format!("has its {thread} thread stopped by error {code}"),
    };
    let state = match (status.get("Slave_SQL_Running"), status.get("Slave_IO_Running")) {
        ("Yes", "Yes") => LinkState::Running,
        ("Yes", "No") => LinkState::Paused(stopped("IO")),
        ("Yes", _) => LinkState::Down("is not connected to its source".into()),
        _ => LinkState::Paused(stopped("SQL")),
    };
    let server = match status.get("Master_UUID") {
        "" => status.get("Master_Server_Id"),
        uuid => uuid,
    };
    let gap = filter_against(status, table);
    Link {
        name: match channel.as_str() {
            "" => "the replica".into(),
            name => format!("the replica's channel \"{name}\""),
        },
        upstream: Upstream::Binlog {
            server: server.into(),
            schema: schema_upstream(status.get("Replicate_Rewrite_DB"), &table.schema),
        },
        state,
        applied: status.position("Relay_Master_Log_File", "Exec_Master_Log_Pos"),
        writes_to_table: gap.is_none(),
        gap: gap.map(|option| format!("its option {option} leaves out changes of the table")),
    }
}

/// MySQL lists its renamings as `(a,b),(c,d)`, and MariaDB as `a->b,c->d`.
fn schema_upstream(renamings: &str, schema: &str) -> String {
    let names = renamings.replace("->", ",").replace(['(', ')'], "");
    let names: Vec<_> = names.split(',').map(str::trim).collect();
    let renaming = names.chunks_exact(2).find(|pair| pair[1] == schema);
    renaming.map_or(schema, |pair| pair[0]).into()
}

/// The option that keeps changes of a table from being applied, in the order in which the server
/// tries them.
fn filter_against(status: &Status, table: &TableEntry) -> Option<&'static str> {
    let name = format!("{}.{}", table.schema, table.name);
    let lists = |option: &str| status.list(option).contains(&name.as_str());
    let fits = |option: &str| status.list(option).iter().any(|pattern| is_like(&name, pattern));
    let has = |option: &str| !status.list(option).is_empty();
    if status.leaves_out_schema("Replicate", &table.schema) {
        return Some(if has("Replicate_Do_DB") {
            "replicate_do_db"
        } else {
            "replicate_ignore_db"
        });
    }
    if has("Replicate_Do_Domain_Ids") || has("Replicate_Ignore_Domain_Ids") {
        return Some("do_domain_ids or ignore_domain_ids");
    }
    if status.list("Replicate_Ignore_Server_Ids").contains(&status.get("Master_Server_Id")) {
        return Some("ignore_server_ids");
    }
    let rules = [
        (lists("Replicate_Do_Table"), None),
        (lists("Replicate_Ignore_Table"), Some("replicate_ignore_table")),
        (fits("Replicate_Wild_Do_Table"), None),
        (fits("Replicate_Wild_Ignore_Table"), Some("replicate_wild_ignore_table")),
        (has("Replicate_Do_Table"), Some("replicate_do_table")),
        (has("Replicate_Wild_Do_Table"), Some("replicate_wild_do_table")),
    ];
    rules.into_iter().find(|(applies, _)| *applies).and_then(|(_, option)| option)
}

/// `LIKE`, with `%`, `_` and `\`.
fn is_like(text: &str, pattern: &str) -> bool {
    let mut marks = pattern.chars();
    let mut characters = text.chars();
    let fits = match marks.next() {
        None => return text.is_empty(),
        Some('%') => {
            let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
            return starts.any(|at| is_like(&text[at..], marks.as_str()));
        }
        Some('_') => characters.next().is_some(),
        Some('\\') => characters.next() == marks.next().or(Some('\\')),
        mark => characters.next() == mark,
    };
    fits && is_like(characters.as_str(), marks.as_str())
}

#[cfg(test)]
mod tests {
    use super::{Status, TableEntry, filter_against, schema_upstream};

    #[test]
    fn filters_are_tried_in_the_servers_order() {
        let table = TableEntry { schema: "shop".into(), name: "tmp_a".into(), is_view: false };
        let against = |options: &[(&str, &str)]| {
            let cells = options.iter().map(|(name, value)| ((*name).into(), (*value).into()));
            filter_against(&Status(cells.collect()), &table)
        };
        let ignored = ("Replicate_Wild_Ignore_Table", "crm.%,sh%.tmp\\__");
        assert_eq!(against(&[]), None);
        assert_eq!(against(&[ignored]), Some("replicate_wild_ignore_table"));
        assert_eq!(against(&[ignored, ("Replicate_Do_Table", "shop.tmp_a")]), None);
        assert_eq!(
            against(&[("Replicate_Wild_Do_Table", "shop.t_")]),
            Some("replicate_wild_do_table")
        );
        assert_eq!(against(&[("Replicate_Do_DB", "crm")]), Some("replicate_do_db"));
    }

    #[test]
    fn a_renamed_database_has_its_old_name_upstream() {
        for renamings in ["(a,b),(old,shop)", "a->b,old->shop"] {
            assert_eq!(schema_upstream(renamings, "shop"), "old");
            assert_eq!(schema_upstream(renamings, "crm"), "crm");
        }
    }
}
