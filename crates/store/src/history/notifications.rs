//! The outbox of alerts, and what each alert remembers between runs.

use concord_error::Result;
use rusqlite::{Connection, Row, params};

use super::{Time, all, time};
use crate::Store;

/// One message for one channel.
#[derive(Debug, Clone)]
pub struct Notification {
    pub channel: String,
    pub kind: &'static str,
    pub alert: Option<String>,
    pub monitor: Option<String>,
    pub run_id: Option<i64>,
    pub subject: String,
    /// As JSON.
    pub message: String,
    pub created_at: Time,
}

/// The oldest notification that a channel has yet to deliver.
#[derive(Debug, Clone)]
pub struct Pending {
    pub notification_id: i64,
    pub channel: String,
    pub message: String,
    pub created_at: Time,
    pub attempts: u32,
    pub next_attempt_at: Time,
    pub last_error: Option<String>,
}

/// How an attempt to deliver ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Attempt {
    /// `refused` tells of the recipients who did not get it, when others did.
    Sent {
        at: Time,
        refused: Option<String>,
    },
    Retry {
        at: Time,
        error: String,
    },
    Failed {
        error: String,
    },
}

/// A message that did not reach all whom it was for.
#[derive(Debug, Clone)]
pub struct Undelivered {
    pub channel: String,
    pub error: String,
    /// It has not been given up.
    pub is_retried: bool,
}

impl Undelivered {
    /// Reads a notification that has been tried. `None` if it was delivered.
    fn read(row: &Row) -> rusqlite::Result<Option<Self>> {
        let status: String = row.get("status")?;
        // After a retry that succeeded, the error is that of an earlier attempt.
        if status == "sent" && row.get::<_, i64>("attempts")? > 1 {
            return Ok(None);
        }
        let channel = row.get("channel")?;
        let error: Option<String> = row.get("last_error")?;
        Ok(error.map(|error| Self { channel, error, is_retried: status == "pending" }))
    }
}

impl Store {
    /// Saves what a run's alerts came to: their new states, by name, and their notifications.
    pub fn save_alerts(
        &self,
        run_id: i64,
        states: &[(String, String)],
        notifications: &[Notification],
    ) -> Result<()> {
        self.write(|store| {
            for (alert, state) in states {
                store.execute("REPLACE INTO alert_states VALUES (?1, ?2)", (alert, state))?;
            }
            notifications.iter().try_for_each(|each| insert(store, each).map(drop))?;
            store.execute("UPDATE runs SET awaits_alerts = 0 WHERE run_id = ?1", [run_id]).map(drop)
        })
    }

    pub fn alert_state(&self, alert: &str) -> Result<Option<String>> {
        let sql = "SELECT state FROM alert_states WHERE alert = ?1";
        Ok(self.read(|store| all(store, sql, [alert], |row| row.get(0)))?.pop())
    }

    pub fn forget_alert(&self, alert: &str) -> Result<()> {
        let sql = "DELETE FROM alert_states WHERE alert = ?1";
        self.write(|store| store.execute(sql, [alert]).map(drop))
    }

    /// The first in line of each channel that has any.
    pub fn pending_notifications(&self) -> Result<Vec<Pending>> {
        let sql = "SELECT * FROM notifications WHERE notification_id IN (
                       SELECT min(notification_id) FROM notifications WHERE status = 'pending'
                       GROUP BY channel)";
        let read = |row: &Row| {
            Ok(Pending {
                notification_id: row.get("notification_id")?,
                channel: row.get("channel")?,
                message: row.get("message")?,
                created_at: time(row, "created_at")?,
                attempts: row.get("attempts")?,
                next_attempt_at: time(row, "next_attempt_at")?,
                last_error: row.get("last_error")?,
            })
        };
        self.read(|store| all(store, sql, [], read))
    }

    /// Why a channel is held up, or else why the last message that it tried was not delivered.
    pub fn undelivered_by(&self, channel: &str) -> Result<Option<Undelivered>> {
        let sql = "SELECT * FROM notifications WHERE notification_id = coalesce(
                       (SELECT min(notification_id) FROM notifications
                        WHERE channel = ?1 AND status = 'pending' AND attempts > 0),
                       (SELECT notification_id FROM notifications WHERE channel = ?1 AND attempts > 0
                        ORDER BY notification_id DESC LIMIT 1))";
        Ok(self.read(|store| all(store, sql, [channel], Undelivered::read))?.pop().flatten())
    }

    /// Why the last message that a channel tried for an alert was not delivered.
    pub fn undelivered_for(&self, alert: &str, channel: &str) -> Result<Option<Undelivered>> {
        let sql = "SELECT * FROM notifications WHERE alert = ?1 AND channel = ?2 AND attempts > 0
                   ORDER BY notification_id DESC LIMIT 1";
        Ok(self.read(|store| all(store, sql, (alert, channel), Undelivered::read))?.pop().flatten())
    }

    pub fn save_attempt(&self, notification_id: i64, attempt: &Attempt) -> Result<()> {
        self.write(|store| update(store, notification_id, attempt))
    }

    /// Records a notification that was tried outside the queue.
    pub fn save_tried(&self, notification: &Notification, attempt: &Attempt) -> Result<()> {
        self.write(|store| update(store, insert(store, notification)?, attempt))
    }

    /// Ends the wait of a channel's notifications, because the channel has changed.
    pub fn retry_now(&self, channel: &str) -> Result<()> {
        let sql = "UPDATE notifications SET next_attempt_at = created_at
                   WHERE channel = ?1 AND status = 'pending'";
        self.write(|store| store.execute(sql, [channel]).map(drop))
    }
}

fn insert(store: &Connection, notification: &Notification) -> rusqlite::Result<i64> {
    let Notification { channel, kind, alert, monitor, run_id, subject, message, .. } = notification;
    let now = notification.created_at.timestamp_micros();
    let mut insert = store.prepare_cached(
        "INSERT INTO notifications (channel, kind, alert, monitor, run_id, subject, message,
                                    created_at, next_attempt_at, status)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, 'pending')",
    )?;
    insert.insert((channel, kind, alert, monitor, run_id, subject, message, now))
}

fn update(store: &Connection, notification_id: i64, attempt: &Attempt) -> rusqlite::Result<()> {
    let (status, sent_at, next_attempt_at, error) = match attempt {
        Attempt::Sent { at, refused } => ("sent", Some(at), None, refused.as_ref()),
        Attempt::Retry { at, error } => ("pending", None, Some(at), Some(error)),
        Attempt::Failed { error } => ("failed", None, None, Some(error)),
    };
    let [sent_at, next_attempt_at] =
        [sent_at, next_attempt_at].map(|time| time.map(Time::timestamp_micros));
    let sql = "UPDATE notifications SET status = ?2, sent_at = ?3, next_attempt_at = ?4,
                   last_error = coalesce(?5, last_error), attempts = attempts + 1
               WHERE notification_id = ?1";
    store.execute(sql, params![notification_id, status, sent_at, next_attempt_at, error]).map(drop)
}
