//! Statements about the session: `SET`, `SHOW`, `RESET`, `DISCARD` and transactions.
//!
//! A transaction scopes cursors and `SET LOCAL`, and nothing else: each statement stands alone.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use concord_error::Result;
use concord_federation::RunContext;

use crate::batches::{batch, texts};
use crate::outcome::Outcome;
use crate::session::Session;
use crate::settings::spelling;
use crate::statement::{Command, Kind};
use crate::syntax::Words;

enum SessionCommand {
    Set {
        name: String,
        value: Option<String>,
        local: bool,
        tag: &'static str,
    },
    /// One setting, or all.
    Show(Option<String>),
    Reset {
        discard: bool,
    },
    DiscardTemporary,
    Begin,
    End {
        tag: &'static str,
    },
    /// Has nothing to act on here.
    Accept {
        tag: &'static str,
    },
}

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    use SessionCommand::{Accept, Begin, DiscardTemporary, End, Reset, Set, Show};
    if words.take("DEALLOCATE") {
        words.take("PREPARE");
        let name = if words.take("ALL") { None } else { Some(words.name()?) };
        return Ok(Some(Kind::Deallocate(name)));
    }
    if words.take("SHOW TABLES") {
        return Kind::query(
            "SELECT table_schema, table_name, table_type FROM information_schema.tables \
             WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2",
        )
        .map(Some);
    }
    let command = if let Some(command) = without_arguments(words) {
        words.skip_rest();
        command
    } else if words.take("RESET ALL") {
        Reset { discard: false }
    } else if words.take("DISCARD ALL") {
        Reset { discard: true }
    } else if words.take_any(&["DISCARD TEMP", "DISCARD TEMPORARY"]).is_some() {
        DiscardTemporary
    } else if words.take("RESET") {
        Set { name: setting_name(words)?, value: None, local: false, tag: "RESET" }
    } else if words.take("SHOW") {
        Show(if words.take("ALL") { None } else { Some(setting_name(words)?) })
    } else if words.take("SET") {
        let local = words.take_any(&["LOCAL", "SESSION"]) == Some("LOCAL");
        let name = setting_name(words)?;
        words.take_any(&["TO", "="]);
        Set { name, value: setting_value(words)?, local, tag: "SET" }
    } else {
        return Ok(None);
    };
    return Ok(Some(Kind::command(command)));

    /// A statement whose further words make no difference.
    fn without_arguments(words: &mut Words) -> Option<SessionCommand> {
        let rollback_to = ["ROLLBACK TO", "ROLLBACK WORK TO", "ROLLBACK TRANSACTION TO"];
        Some(if words.take_any(&["BEGIN", "START TRANSACTION"]).is_some() {
            Begin
        } else if words.take_any(&rollback_to).is_some() {
            Accept { tag: "ROLLBACK" }
        } else if words.take_any(&["COMMIT", "END"]).is_some() {
            End { tag: "COMMIT" }
        } else if words.take_any(&["ROLLBACK", "ABORT"]).is_some() {
            End { tag: "ROLLBACK" }
        } else if words.take_any(&["SET TRANSACTION", "SET SESSION CHARACTERISTICS"]).is_some() {
            Accept { tag: "SET" }
        } else {
            let tags = ["SAVEPOINT", "RELEASE", "UNLISTEN", "DISCARD PLANS"];
            Accept { tag: words.take_any(&tags)? }
        })
    }
}

fn setting_name(words: &mut Words) -> Result<String> {
    let phrases = [
        ("TIME ZONE", "TimeZone"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ("NAMES", "client_encoding"),
        ("SCHEMA", "search_path"),
    ];
    match phrases.into_iter().find(|(phrase, _)| words.take(phrase)) {
        Some((_, name)) => Ok(name.into()),
        None => Ok(words.dotted_name()?.join(".")),
    }
}

fn setting_value(words: &mut Words) -> Result<Option<String>> {
    if words.take_any(&["DEFAULT", "LOCAL"]).is_some() {
        return Ok(None);
    }
    let mut values = vec![words.value()?.text()];
    while words.take(",") {
        values.push(words.value()?.text());
    }
    Ok(Some(values.join(", ")))
}

fn show(session: &Session, name: Option<&str>) -> Result<RecordBatch> {
    let settings = &session.state().settings;
    if let Some(name) = name {
        return batch([(spelling(name), texts([settings.get(name)?]))]);
    }
    let all = settings.all();
    batch([
        ("name", texts(all.iter().map(|(name, _)| name))),
        ("setting", texts(all.iter().map(|(_, value)| value))),
    ])
}

impl Command for SessionCommand {
    fn needs_admin(&self) -> bool {
        false
    }

    fn schema(&self, session: &Session) -> Option<SchemaRef> {
        let Self::Show(name) = self else { return None };
        show(session, name.as_deref()).ok().map(|batch| batch.schema())
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let tag = match self {
            Self::Show(name) => return Ok(Outcome::Rows(show(session, name.as_deref())?.into())),
            Self::Set { local: true, .. } if !session.in_transaction() => {
                run.notice("SET LOCAL can only be used in transaction blocks");
                "SET"
            }
            Self::Set { name, value, local, tag } => {
                session.state().settings.set(name, value.as_deref(), *local)?;
                tag
            }
            Self::Reset { discard } => {
                let mut state = session.state();
                state.settings.reset();
                state.cursors.retain(|_, _| !discard);
                state.temporary_views.retain(|_, _| !discard);
                if *discard { "DISCARD ALL" } else { "RESET" }
            }
            Self::DiscardTemporary => {
                session.state().temporary_views.clear();
                "DISCARD TEMP"
            }
            Self::Begin => {
                session.state().in_transaction = true;
                "BEGIN"
            }
            Self::End { tag } => {
                let mut state = session.state();
                if std::mem::take(&mut state.saved_in_transaction) && *tag == "ROLLBACK" {
                    run.notice(
                        "changes to saved objects take effect at once and are not rolled back",
                    );
                }
                state.in_transaction = false;
                state.settings.end_transaction();
                state.cursors.retain(|_, cursor| cursor.with_hold);
                tag
            }
            Self::Accept { tag } => tag,
        };
        Ok(Outcome::done(tag))
    }
}
