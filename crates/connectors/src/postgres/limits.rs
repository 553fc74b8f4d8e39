//! The limits that a server puts on its login.
//!
//! Invariant: Concord may tighten a limit that somebody has set, and never loosens one.

use std::time::Duration;

use concord_error::{Error, ErrorKind, Result};
use tokio_postgres::error::SqlState;

use super::login::Login;
use super::lost;
use crate::limits::{explain, stricter};

/// Lets the bucket query keep its groups in memory.
const WORK_MEM_KILOBYTES: u64 = 64 << 10;

/// The planner takes each row of a range for a bucket of its own, which a worker would have to hand
/// over. At the default of 0.1 it therefore hashes a range in one process. At this cost it shares
/// hashing among workers, and still reads plain rows in one.
const PARALLEL_TUPLE_COST: f64 = 0.03;

const STATEMENT_TIMEOUT: &str = "statement_timeout";
const LOCK_TIMEOUT: &str = "lock_timeout";
const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";
const TRANSACTION_TIMEOUT: &str = "transaction_timeout";

pub struct Limits {
    /// The timeouts that are set, by name. `statement_timeout` is left out if ours is stricter.
    timeouts: Vec<(String, Duration)>,
    /// The statements that set our limits, where they apply.
    pub set_up: String,
}

impl Limits {
    /// Reads the login's limits. `timeout` is our own limit on a statement.
    pub async fn read(login: &mut Login, timeout: Duration) -> Result<Self> {
        let sql = format!(
            "SELECT name, setting, source FROM pg_catalog.pg_settings WHERE name IN ('work_mem',
               'parallel_tuple_cost',
               '{STATEMENT_TIMEOUT}', '{LOCK_TIMEOUT}', '{IDLE_TIMEOUT}', '{TRANSACTION_TIMEOUT}')"
        );
        let mut limits = Self { timeouts: Vec::new(), set_up: String::new() };
        for [name, setting, source] in login.rows(&sql).await? {
            let setting: u64 = setting.parse().unwrap_or_default();
            let duration = Duration::from_millis(setting);
            match name.as_str() {
                "work_mem" if source == "default" || setting > WORK_MEM_KILOBYTES => {
                    limits.set_up += &format!("SET LOCAL work_mem = {WORK_MEM_KILOBYTES};");
                }
                "parallel_tuple_cost" if source == "default" => {
                    limits.set_up += &format!("SET LOCAL {name} = {PARALLEL_TUPLE_COST};");
                }
                "work_mem" | "parallel_tuple_cost" => {}
                STATEMENT_TIMEOUT if stricter(duration, timeout).is_none() => {
                    let milliseconds = timeout.as_millis().min(i32::MAX as u128);
                    limits.set_up += &format!("SET LOCAL {name} = {milliseconds};");
                }
                _ if duration.is_zero() => {}
                _ => limits.timeouts.push((name, duration)),
            }
        }
        Ok(limits)
    }

    fn timeout(&self, name: &str) -> Option<Duration> {
        self.timeouts.iter().find(|(known, _)| known == name).map(|(_, limit)| *limit)
    }

    /// The statement that limits waits for locks to `wanted`, or to the login's limit if that is less.
    pub fn set_lock_timeout(&self, wanted: Duration) -> String {
        let limit = self.timeout(LOCK_TIMEOUT).map_or(wanted, |set| set.min(wanted));
        format!("SET LOCAL {LOCK_TIMEOUT} = {};", limit.as_millis())
    }

    /// Our error for the driver's. It names the login's limit, if one ended the work.
    pub fn error(&self, cause: tokio_postgres::Error) -> Error {
        let name = cause.as_db_error().and_then(|reply| match reply.code() {
            // A cancel has the same code, and the message may be in any language.
            &SqlState::QUERY_CANCELED if !reply.message().contains("user request") => {
                Some(STATEMENT_TIMEOUT)
            }
            &SqlState::LOCK_NOT_AVAILABLE => Some(LOCK_TIMEOUT),
            &SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => Some(IDLE_TIMEOUT),
            code if code.code() == "25P04" => Some(TRANSACTION_TIMEOUT),
            _ => None,
        });
        let error = lost(cause);
        if let Some(name) = name
            && let Some(limit) = self.timeout(name)
        {
            return explain(error, name, limit);
        }
        // The server's last words are lost if it closes the socket while we write.
        let closing = [IDLE_TIMEOUT, TRANSACTION_TIMEOUT];
        match closing.into_iter().find_map(|name| Some((name, self.timeout(name)?))) {
            Some((name, limit)) if error.kind == ErrorKind::Connection => {
                error.with_hint(format!("The login's {name} of {limit:?} may have closed it."))
            }
            _ => error,
        }
    }
}
