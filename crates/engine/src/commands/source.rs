//! `CREATE SOURCE`, `DROP SOURCE` and `SHOW SOURCES`.

use std::sync::Arc;

use concord_error::{Result, error};
use concord_federation::{RunContext, Source, SourceDefinition};
use concord_sql_compat::names::{DATABASE, VIEW_SCHEMA};

use super::Removal;
use crate::outcome::Outcome;
use crate::saved::SavedSource;
use crate::session::Session;
use crate::statement::{Command, Kind};
use crate::syntax::{Creation, Words};

/// A source is a schema to clients, and these schemas are ours.
const RESERVED_NAMES: [&str; 4] = [DATABASE, VIEW_SCHEMA, "pg_catalog", "information_schema"];

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    if words.take("DROP SOURCE") {
        return Ok(Some(Kind::command(DropSource(Removal::parse(words)?))));
    }
    let temporary = words.create("TEMPORARY SOURCE");
    let Some(creation) = temporary.or_else(|| words.create("SOURCE")) else {
        return super::show(words, "sources");
    };
    let name = words.name()?;
    words.expect("FROM")?;
    let url = words.string("a URL")?;
    let options = words.with_options()?.into_iter().map(|(name, value)| (name, value.text()));
    let definition = SourceDefinition { name, url, options: options.collect() };
    Ok(Some(Kind::command(CreateSource {
        creation,
        definition,
        is_temporary: temporary.is_some(),
    })))
}

struct CreateSource {
    creation: Creation,
    definition: SourceDefinition,
    /// It lasts as long as the process, hides a saved source of its name, and is never stored.
    is_temporary: bool,
}

impl Command for CreateSource {
    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let SourceDefinition { name, url, options } = &self.definition;
        if RESERVED_NAMES.contains(&name.as_str()) {
            return Err(error!(
                InvalidArgument,
                "the name \"{name}\" is reserved for one of Concord's schemas"
            ));
        }
        let _definitions = engine.definitions.lock().await;
        // A restart must not depend on the source being up.
        let is_unchanged = session.is_init_script()
            && engine.sources.get(name).is_some_and(|known| *known.definition() == self.definition);
        if !is_unchanged
            && (self.is_temporary
                || self.creation.should_save::<SavedSource>(name, session, run)?)
        {
            let source = Source::new(self.definition.clone(), &session.engine.sources.engines)?;
            source.verify().await?;
            if !self.is_temporary {
                engine
                    .store
                    .put(name, &SavedSource { url: url.clone(), options: options.clone() })?;
            }
            retire(engine.sources.insert(source));
        }
        Ok(Outcome::done("CREATE SOURCE"))
    }
}

struct DropSource(Removal);

impl Command for DropSource {
    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.0.name;
        let _definitions = engine.definitions.lock().await;
        let is_temporary =
            engine.sources.get(name).is_some() && engine.store.get::<SavedSource>(name)?.is_none();
        let outcome = if is_temporary {
            Outcome::done("DROP SOURCE")
        } else {
            self.0.apply::<SavedSource>(session, run)?
        };
        retire(engine.sources.remove(name));
        Ok(outcome)
    }
}

/// Closes a source's connections once the statements that use it have ended.
fn retire(source: Option<Arc<Source>>) {
    if let Some(source) = source {
        tokio::spawn(async move { source.close().await });
    }
}
