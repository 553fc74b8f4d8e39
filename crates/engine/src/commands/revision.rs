//! What `ALTER SOURCE` and `ALTER CHANNEL` change, without the secrets being written again.

use concord_error::{Result, error};
use concord_monitors::Options;
use concord_urls::{HIDDEN, restore_secrets};

use super::monitor::as_text;
use crate::syntax::Words;

/// `[FROM 'url'] [SET (option = value, …)] [RESET (option, …)]`, of which at least one is given.
#[derive(Default)]
pub struct Revision {
    url: Option<String>,
    set: Options,
    reset: Vec<String>,
}

impl Revision {
    pub fn parse(words: &mut Words) -> Result<Self> {
        if words.clone().take_any(&["FROM", "SET", "RESET"]).is_none() {
            return Err(words.expected("FROM, SET or RESET"));
        }
        let mut revision = Self::default();
        if words.take("FROM") {
            revision.url = Some(words.string("a URL")?);
        }
        if words.take("SET") {
            revision.set = as_text(words.options()?);
        }
        if words.take("RESET") {
            for mut item in words.list()? {
                revision.reset.push(item.name()?);
                item.end()?;
            }
        }
        Ok(revision)
    }

    /// Changes a saved URL and its options. A `***` stands for the secret that is saved in its place.
    pub fn apply(&self, url: &mut String, options: &mut Options) -> Result<()> {
        if let Some(edited) = &self.url {
            *url = restore_secrets(edited, url)?;
        }
        for (name, edited) in &self.set {
            let value = match options.get(name) {
                _ if edited != HIDDEN && !edited.contains("://") => edited.clone(),
                Some(saved) => restore_secrets(edited, saved)?,
                None if !edited.contains(HIDDEN) => edited.clone(),
                None => {
                    return Err(error!(InvalidArgument, "option \"{name}\" has no saved secret"));
                }
            };
            options.insert(name.clone(), value);
        }
        for name in &self.reset {
            if options.remove(name).is_none() {
                return Err(error!(InvalidArgument, "option \"{name}\" is not set")
                    .suggesting(name, options.keys().map(String::as_str)));
            }
        }
        Ok(())
    }
}
