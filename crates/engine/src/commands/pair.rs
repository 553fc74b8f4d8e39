//! `CREATE PAIR`, `ALTER PAIR`, `DROP PAIR` and `SHOW PAIRS`.

use std::collections::BTreeSet;
use std::sync::Arc;

use concord_checks::Pair;
use concord_error::Result;
use concord_federation::RunContext;

use super::Removal;
use crate::dependencies;
use crate::outcome::Outcome;
use crate::saved::SavedPair;
use crate::session::Session;
use crate::statement::{Command, Kind};
use crate::syntax::{Creation, OptionValue, Options, Words};

const DESCRIPTION: &str = "description";

enum PairCommand {
    Create { creation: Creation, pair: Pair },
    Alter { name: String, change: Change },
    Drop(Removal),
}

enum Change {
    Set(Options),
    Reset(Vec<String>),
    Enable(bool),
}

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    let command = if let Some(creation) = words.create("PAIR") {
        let name = words.name()?;
        words.expect("FROM")?;
        let source = words.side()?;
        words.expect("TO")?;
        let target = words.side()?;
        let mut pair = Pair {
            name,
            source,
            target,
            options: Default::default(),
            description: None,
            enabled: true,
        };
        Change::Set(words.with_options()?).apply(&mut pair);
        PairCommand::Create { creation, pair }
    } else if words.take("ALTER PAIR") {
        let name = words.name()?;
        let change = match words.take_any(&["SET", "RESET", "ENABLE", "DISABLE"]) {
            Some("SET") => Change::Set(words.options()?),
            Some("RESET") => {
                Change::Reset(words.list()?.iter_mut().map(Words::name).collect::<Result<_>>()?)
            }
            Some(word) => Change::Enable(word == "ENABLE"),
            None => return Err(words.expected("SET, RESET, ENABLE or DISABLE")),
        };
        PairCommand::Alter { name, change }
    } else if words.take("DROP PAIR") {
        PairCommand::Drop(Removal::parse(words)?)
    } else {
        return super::show(words, "pairs");
    };
    Ok(Some(Kind::command(command)))
}

impl Change {
    fn apply(&self, pair: &mut Pair) {
        match self {
            Self::Set(options) => {
                for (name, value) in options {
                    match value {
                        _ if name == DESCRIPTION => pair.description = Some(value.text()),
                        OptionValue::List(items) => {
                            drop(pair.options.insert(name.clone(), items.clone()))
                        }
                        single => drop(pair.options.insert(name.clone(), vec![single.text()])),
                    }
                }
            }
            Self::Reset(names) => {
                pair.options.retain(|name, _| !names.contains(name));
                pair.description.take_if(|_| names.iter().any(|name| name == DESCRIPTION));
            }
            Self::Enable(enabled) => pair.enabled = *enabled,
        }
    }
}

impl Command for PairCommand {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let _definitions = session.engine.definitions.lock().await;
        let name = self.pair_name();
        let saved = || -> Result<Option<Pair>> {
            let saved = session.engine.store.get::<SavedPair>(name)?;
            Ok(saved.map(|SavedPair(pair)| Pair { description: None, ..pair }))
        };
        let before = saved()?;
        let outcome = self.apply(session, run)?;
        let after = saved()?;
        if before != after {
            let mut monitors = BTreeSet::new();
            for pair in before.iter().chain(&after) {
                monitors.extend(dependencies::monitors_using(&session.engine, pair)?);
            }
            for monitor in monitors {
                run.notice(format!("pair \"{name}\" changes what monitor \"{monitor}\" checks"));
            }
        }
        Ok(outcome)
    }
}

impl PairCommand {
    fn pair_name(&self) -> &str {
        match self {
            Self::Create { pair, .. } => &pair.name,
            Self::Alter { name, .. } | Self::Drop(Removal { name, .. }) => name,
        }
    }

    fn apply(&self, session: &Session, run: &RunContext) -> Result<Outcome> {
        let store = &session.engine.store;
        match self {
            Self::Create { creation, pair } => {
                pair.validate()?;
                if creation.should_save::<SavedPair>(&pair.name, session, run)? {
                    // A restart must not enable what was disabled.
                    let saved = store.get(&pair.name)?.filter(|_| session.is_init_script());
                    let enabled = saved.is_none_or(|saved: SavedPair| saved.0.enabled);
                    store.put(&pair.name, &SavedPair(Pair { enabled, ..pair.clone() }))?;
                }
                Ok(Outcome::done("CREATE PAIR"))
            }
            Self::Alter { name, change } => {
                let SavedPair(mut pair) = store.require(name)?;
                change.apply(&mut pair);
                pair.validate()?;
                store.put(name, &SavedPair(pair))?;
                Ok(Outcome::done("ALTER PAIR"))
            }
            Self::Drop(removal) => removal.apply::<SavedPair>(session, run),
        }
    }
}
