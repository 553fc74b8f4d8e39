//! How one database follows another: what the follower says of its links, and what the followed one
//! says of its log. Nothing here writes to either.

use std::fmt;

/// A way by which a database receives changes.
#[derive(Debug, Clone)]
pub struct Link {
    /// Such as `subscription "orders"`.
    pub name: String,
    pub upstream: Upstream,
    pub state: LinkState,
    /// Every change up to here has been applied and can be read. `None` if the server does not say.
    pub applied: Option<LogPosition>,
    /// What keeps it from bringing every change of the table that was asked about.
    pub gap: Option<String>,
    /// It is set up to write to that table, wherever it reads from.
    pub writes_to_table: bool,
}

/// A running server, whatever name or proxy it is reached by. On PostgreSQL, one database of it.
#[derive(Debug, Clone)]
pub struct RunningServer {
    pub name: String,
    /// In seconds since 1970. It tells a server from a clone that has kept its name.
    pub started_at: i64,
}

impl RunningServer {
    /// MySQL's start is worked out from its uptime, and may be a second off on each side.
    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name && self.started_at.abs_diff(other.started_at) <= 2
    }
}

/// What a link knows of the server that it reads from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Upstream {
    /// A PostgreSQL subscription, with the relations that it has finished copying.
    Publisher { slot: String, publications: Vec<String>, relations: Vec<String> },
    /// A PostgreSQL standby. `started_at` tells it from the other servers of its system.
    Primary { system: String, database: String, started_at: String },
    /// A MySQL or MariaDB replica, with the schema that the table has upstream.
    Binlog { server: String, schema: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkState {
    Running,
    /// Someone has to start it again. It holds the words for that, such as "is disabled".
    Paused(String),
    /// It is meant to run, and may do so in a moment.
    Down(String),
}

/// What the server that a link reads from says of it.
#[derive(Debug, Clone)]
pub struct Feed {
    /// No transaction that can be seen by now has committed after this.
    pub written: LogPosition,
    /// How much of the log it can send by now.
    pub flushed: LogPosition,
    /// How far the follower has told it that it has come.
    pub confirmed: Option<LogPosition>,
    /// What keeps it from sending every change of the table that was asked about.
    pub gap: Option<String>,
}

/// A place in a server's log of changes. Later places are greater.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogPosition {
    /// PostgreSQL's log sequence number.
    Wal(u64),
    /// The number in the name of a binary log, an offset in it, and its whole name.
    Binlog { number: u64, offset: u64, file: String },
}

impl fmt::Display for LogPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wal(number) => write!(f, "{:X}/{:X}", number >> 32, number & 0xFFFF_FFFF),
            Self::Binlog { file, offset, .. } => write!(f, "{file}:{offset}"),
        }
    }
}
