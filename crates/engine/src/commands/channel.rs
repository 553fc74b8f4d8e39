//! `CREATE`, `ALTER`, `DROP` and `TEST CHANNEL`, and `SHOW CHANNELS`.

use std::sync::Arc;

use concord_error::Result;
use concord_federation::RunContext;
use concord_monitors::{Channel, Options};

use super::Removal;
use super::monitor::as_text;
use super::revision::Revision;
use crate::outcome::Outcome;
use crate::session::Session;
use crate::statement::{Command, Kind};
use crate::syntax::{Creation, Words};

/// Parses a statement of this family.
pub fn parse(words: &mut Words) -> Result<Option<Kind>> {
    if words.take("DROP CHANNEL") {
        return Ok(Some(Kind::command(DropChannel(Removal::parse(words)?))));
    }
    if words.take("ALTER CHANNEL") {
        let name = words.name()?;
        return Ok(Some(Kind::command(AlterChannel { name, revision: Revision::parse(words)? })));
    }
    if words.take("TEST CHANNEL") {
        return Ok(Some(Kind::command(TestChannel(words.name()?))));
    }
    let Some(creation) = words.create("CHANNEL") else { return super::show(words, "channels") };
    let name = words.name()?;
    words.expect("FROM")?;
    let url = words.string("a URL")?;
    let options = as_text(words.with_options()?);
    Ok(Some(Kind::command(CreateChannel { creation, name, url, options })))
}

struct CreateChannel {
    creation: Creation,
    name: String,
    url: String,
    options: Options,
}

impl Command for CreateChannel {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let _definitions = session.engine.definitions.lock().await;
        if self.creation.should_save::<Channel>(&self.name, session, run)? {
            let channel = Channel::new(&self.url, self.options.clone())?;
            session.engine.monitors.save_channel(&self.name, &channel)?;
        }
        Ok(Outcome::done("CREATE CHANNEL"))
    }
}

struct AlterChannel {
    name: String,
    revision: Revision,
}

impl Command for AlterChannel {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, _: &Arc<RunContext>) -> Result<Outcome> {
        let engine = &session.engine;
        let _definitions = engine.definitions.lock().await;
        let (mut url, mut options) = engine.store.require::<Channel>(&self.name)?.into_definition();
        self.revision.apply(&mut url, &mut options)?;
        engine.monitors.save_channel(&self.name, &Channel::new(&url, options)?)?;
        Ok(Outcome::done("ALTER CHANNEL"))
    }
}

struct DropChannel(Removal);

impl Command for DropChannel {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, run: &Arc<RunContext>) -> Result<Outcome> {
        let _definitions = session.engine.definitions.lock().await;
        session.engine.monitors.release_channel(&self.0.name)?;
        self.0.apply::<Channel>(session, run)
    }
}

struct TestChannel(String);

impl Command for TestChannel {
    fn fits_draft(&self) -> bool {
        true
    }

    async fn run(&self, session: &Session, _: &Arc<RunContext>) -> Result<Outcome> {
        session.engine.monitors.test_channel(&self.0).await?;
        Ok(Outcome::done("TEST CHANNEL"))
    }
}
