//! `CREATE`, `ALTER`, `DROP` and `TEST SOURCE`, and `SHOW SOURCES`.

use std::sync::Arc;

use concord_error::{Result, error};
use concord_federation::{RunContext, Source, SourceDefinition};
use concord_sql_compat::names::{DATABASE, VIEW_SCHEMA};

use super::Removal;
use super::revision::Revision;
use crate::engine::{Engine, retire};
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
    if words.take("ALTER SOURCE") {
        let name = words.name()?;
        return Ok(Some(Kind::command(AlterSource { name, revision: Revision::parse(words)? })));
    }
    if words.take("TEST SOURCE") {
        return Ok(Some(Kind::command(TestSource(words.name()?))));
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
    fn fits_draft(&self) -> bool {
        !self.is_temporary
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let name = &self.definition.name;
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
            install(engine, self.definition.clone(), self.is_temporary).await?;
        }
        Ok(Outcome::done("CREATE SOURCE"))
    }
}

struct AlterSource {
    name: String,
    revision: Revision,
}

impl Command for AlterSource {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, _: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let _definitions = engine.definitions.lock().await;
        let mut definition = engine.sources.find(&self.name)?.definition().clone();
        let saved = engine.store.get::<SavedSource>(&definition.name)?;
        let is_saved = saved.is_some_and(|saved| {
            saved.url == definition.url && saved.options == definition.options
        });
        self.revision.apply(&mut definition.url, &mut definition.options)?;
        install(engine, definition, !is_saved).await?;
        Ok(Outcome::done("ALTER SOURCE"))
    }
}

struct DropSource(Removal);

impl Command for DropSource {
    fn fits_draft(&self) -> bool {
        true
    }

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

struct TestSource(String);

impl Command for TestSource {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let source = session.engine.sources.find(&self.0)?;
        let tables = match source.list_tables().await?.len() {
            1 => "1 table".to_owned(),
            count => format!("{count} tables"),
        };
        run.notice(format!("source \"{}\" answers, and has {tables}", source.name()));
        Ok(Outcome::done("TEST SOURCE"))
    }
}

/// Connects to a source, and only then puts it in the place of any that has its name.
async fn install(engine: &Engine, definition: SourceDefinition, is_temporary: bool) -> Result<()> {
    let SourceDefinition { name, url, options } = definition.clone();
    let source = Source::new(definition, &engine.sources.engines)?;
    source.verify().await?;
    if !is_temporary {
        engine.store.put(&name, &SavedSource { url, options })?;
    }
    retire(engine.sources.insert(source));
    Ok(())
}
