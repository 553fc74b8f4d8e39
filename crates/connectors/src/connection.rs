//! What every engine's connector implements.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use concord_dialects::Dialect;
use concord_error::Result;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::replication::{Feed, Link, RunningServer, Upstream};
use crate::structure::{self, SchemaObjects, Structure};
use crate::writes::WriteBarrier;
use crate::{Column, Constraints, Subscription, TableEntry, TableInfo};

/// Columns go by position. Each is text in the standard spelling of `concord_canon::Cell`, or any
/// Arrow type that holds its values without loss.
pub type Batches<'a> = BoxStream<'a, Result<RecordBatch>>;

/// Appears as the application name or query tag on every engine that has one.
pub(crate) const APPLICATION_NAME: &str = "concord";

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// How long a socket may be silent before it is probed. Some networks drop one after four minutes.
pub(crate) const KEEPALIVE: Duration = Duration::from_secs(30);

/// The server and database that a connector has reached, which its URL may not tell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// `host:port/database`, for a report.
    pub location: String,
    /// The settings that chose the data and that the URL does not state, each as `name=value`.
    pub implied: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Settings {
    /// The caller stops a statement after this long. The server is told too, in case we die.
    pub timeout: Duration,
}

#[async_trait]
pub trait Connector: Send + Sync {
    async fn connect(&self) -> Result<Box<dyn Connection>>;

    /// Where the last connection went, if more than the URL decides that.
    fn endpoint(&self) -> Option<Endpoint> {
        None
    }

    /// The data is on this machine, so reading it moves nothing out of a server.
    fn is_embedded(&self) -> bool {
        false
    }

    /// Whether [`Connection::hold`] covers this table. If not, a check ends by looking it up again.
    fn can_hold(&self, _table: &TableEntry) -> bool {
        false
    }
}

/// The pool calls [`Connection::begin`], then anything else, then [`Connection::end`] before it
/// lends the connection again. If a call fails, or its future or stream is dropped half-way, the
/// pool calls [`Connection::abandon`] instead.
#[async_trait]
pub trait Connection: Send {
    /// It may depend on the server's version and encoding.
    fn dialect(&self) -> Arc<dyn Dialect>;

    /// Where a table with no schema in its name is looked for.
    fn default_schema(&self) -> Option<String>;

    /// Starts read-only work. With `pin`, everything until `end` sees one snapshot if the engine
    /// can do that, which is `join` if the engine can share one.
    async fn begin(&mut self, pin: bool, join: Option<&Snapshot>) -> Result<Option<Snapshot>>;

    /// Comes right after a `begin` that pins. Keeps these tables from being altered until `end`, and
    /// fails if one is no longer as it was described. Gives the snapshot, if it had to take a new one.
    async fn hold(&mut self, _tables: &[Arc<TableInfo>]) -> Result<Option<Snapshot>> {
        Ok(None)
    }

    /// As [`Self::hold`], for a check that is under way. It goes on without a column that is new.
    async fn hold_again(&mut self, tables: &[Arc<TableInfo>]) -> Result<Option<Snapshot>> {
        self.hold(tables).await
    }

    /// Whether a session waits to lock one of these tables, which another connection holds.
    async fn is_awaited(&mut self, _tables: &[Arc<TableInfo>]) -> Result<bool> {
        Ok(false)
    }

    /// The state of a held table on this snapshot, if the engine can later tell for certain which
    /// rows have been written since.
    async fn change_mark(&mut self, _table: &TableEntry) -> Result<Option<ChangeMark>> {
        Ok(None)
    }

    /// For engines that pin a table at a time, by a clause after its name.
    async fn time_travel(&mut self, _table: &TableInfo) -> Result<Option<TimeTravel>> {
        Ok(None)
    }

    async fn end(&mut self) -> Result<()>;

    /// Whether [`Self::hold`] had to end the snapshot, since a table cannot be read in one.
    fn has_left_snapshot(&self) -> bool {
        false
    }

    /// Whether [`Self::abandon`] can stop a statement that is running.
    fn can_cancel(&self) -> bool {
        true
    }

    /// Stops whatever runs on the server for this connection, and closes it.
    async fn abandon(self: Box<Self>);

    /// Closes an idle connection politely.
    async fn close(self: Box<Self>) {}

    /// Every table and view outside the system's own schemas.
    async fn list_tables(&mut self) -> Result<Vec<TableEntry>>;

    /// The tables of one schema, where it is costly to list them all.
    async fn list_schema(&mut self, _schema: &str) -> Result<Option<Vec<TableEntry>>> {
        Ok(None)
    }

    /// One table, or with `None` all of a schema's in a few queries. Empty when there is
    /// none of just that name.
    async fn describe(&mut self, schema: &str, table: Option<&str>) -> Result<Vec<TableInfo>>;

    /// The columns that `describe` would give now, for less work. None if the table is gone.
    async fn columns_of(&mut self, table: &TableEntry) -> Result<Vec<Column>> {
        let found = self.describe(&table.schema, Some(&table.name)).await?;
        Ok(found.into_iter().flat_map(|table| table.columns).collect())
    }

    /// What a statement that writes to this table has to respect.
    async fn constraints(&mut self, _table: &TableEntry) -> Result<Constraints> {
        Ok(Constraints::default())
    }

    /// A query whose one cell is the server's version.
    fn version_query(&self) -> Option<&'static str> {
        None
    }

    /// In the server's own words.
    async fn server_version(&mut self) -> Result<Option<String>> {
        let Some(sql) = self.version_query() else { return Ok(None) };
        Ok(crate::texts(self.query(sql)).await?.into_iter().flatten().flatten().next())
    }

    /// Text that is the same on two connections just when they have one server, database and login.
    /// Only an engine whose ranges a cluster reads on separate snapshots needs it.
    async fn instance(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// A table's keys, indexes and constraints, or a view's query.
    async fn structure(&mut self, _table: &TableEntry) -> Result<Structure> {
        Err(structure::not_readable())
    }

    /// What these schemas have that belongs to no table. It may also list that of other schemas.
    async fn schema_objects(&mut self, _schemas: &[String]) -> Result<SchemaObjects> {
        Ok(SchemaObjects::default())
    }

    /// The settings that would make an application's writes to this table fail or go unchecked.
    async fn write_barriers(&mut self, _table: &TableEntry) -> Result<Vec<WriteBarrier>> {
        Ok(Vec::new())
    }

    /// Which server this is. `None` if its engine does not say.
    async fn running_server(&mut self) -> Result<Option<RunningServer>> {
        Ok(None)
    }

    /// The links by which this database follows others, with what each means for this table.
    async fn links(&mut self, _table: &TableEntry) -> Result<Vec<Link>> {
        Ok(Vec::new())
    }

    /// Where this database's log ends, if a link reads from it. With a table, it also looks for
    /// what keeps that table's changes out of the link.
    async fn feed(
        &mut self,
        _link: &Upstream,
        _table: Option<&TableEntry>,
    ) -> Result<Option<Feed>> {
        Ok(None)
    }

    /// The replications that write to this table.
    async fn subscriptions(&mut self, _table: &TableEntry) -> Result<Vec<Subscription>> {
        Ok(Vec::new())
    }

    /// The end of this database's log, if it publishes to the subscription that has this slot.
    async fn published_position(&mut self, _slot: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    /// The columns of a `SELECT`, without reading its rows.
    async fn describe_query(&mut self, sql: &str) -> Result<Vec<Column>>;

    /// Runs one `SELECT`. It reads from the server only as fast as the stream is read.
    fn query<'a>(&'a mut self, sql: &'a str) -> Batches<'a>;

    /// The same, for one that is likely to give many rows.
    fn query_many<'a>(&'a mut self, sql: &'a str) -> Batches<'a> {
        self.query(sql)
    }
}

#[derive(Debug, Clone)]
pub struct Snapshot {
    /// For the history of runs.
    pub description: String,
    /// What another connection needs to join it.
    pub token: Option<String>,
}

#[derive(Debug, Clone)]
pub struct TimeTravel {
    /// Follows the table's name: `VERSION AS OF 7`.
    pub clause: String,
}

/// The state of a table at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeMark {
    /// Changes whenever rows may have changed without being written. It holds no value of a row.
    pub identity: String,
    /// The first transaction whose rows may not have been seen.
    pub horizon: u64,
    /// The first transaction that had not ended.
    pub now: u64,
}

impl ChangeMark {
    /// A row keeps 32 bits of its transaction, whose order is certain over this many.
    const MAX_TRANSACTIONS: u64 = 1 << 30;

    /// For data that cannot change without its version changing.
    pub fn from_version(identity: String) -> Self {
        Self { identity, horizon: 0, now: 0 }
    }

    /// Whether the rows that were written between `earlier` and this mark can be told.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.identity == earlier.identity
            && self.now >= earlier.now
            && self.now.saturating_sub(earlier.horizon) < Self::MAX_TRANSACTIONS
    }
}

#[cfg(test)]
mod tests {
    use super::ChangeMark;

    #[test]
    fn a_mark_is_followed_across_a_wraparound_but_not_after_a_whole_turn_or_backwards() {
        let mark = |now: u64| ChangeMark { identity: "t".into(), horizon: now - 5, now };
        let then = mark((1 << 32) - 10);
        assert!(then.follows(&then) && mark((1 << 32) + 10).follows(&then));
        assert!(!mark((2 << 32) - 9).follows(&then) && !mark(1000).follows(&then));
        assert!(!ChangeMark { identity: "u".into(), ..then.clone() }.follows(&then));
    }
}
