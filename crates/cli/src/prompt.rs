//! The prompt of `concord sql`. An error or Ctrl-C ends the statement, and not the prompt.

use std::path::PathBuf;

use clap::ValueEnum;
use concord_error::{Result, error};
use concord_report::Status;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::output::{self, Format};
use crate::runner::Runner;
use crate::{secrets, sql};

const HISTORY_ENTRIES: usize = 1000;

const HELP: &str = r"End a statement with a semicolon. Ctrl-C cancels it.

  CREATE SOURCE shop FROM 'postgres://app:${env:PASSWORD}@db1/shop';
  RECONCILE shop.orders WITH dw.orders;
  SELECT * FROM reconcile_diff('shop.orders', 'dw.orders');

  \d               list the sources
  \d TABLE         list a table's columns
  \i FILE          run a script
  \format FORMAT   print results as table, csv or json
  \q               quit
";

pub async fn run(runner: &Runner, mut format: Format) -> Result<Status> {
    let broken = |cause: ReadlineError| error!(Io, "cannot use the terminal: {cause}");
    let config = rustyline::Config::builder().max_history_size(HISTORY_ENTRIES).map_err(broken)?;
    let mut editor = DefaultEditor::with_config(config.build()).map_err(broken)?;
    // The prompt works without a history, so a file that cannot be read or written is no error.
    let history = history_path();
    history.as_ref().map(|path| editor.load_history(path));
    output::print(&format!("Concord {}. Type \\? for help.\n", env!("CARGO_PKG_VERSION")))?;

    let mut entry = String::new();
    loop {
        let label = if entry.is_empty() { "concord> " } else { "      -> " };
        match editor.readline(label) {
            Ok(line) if entry.is_empty() && line.trim().is_empty() => continue,
            Ok(line) => entry += &(line + "\n"),
            Err(ReadlineError::Interrupted) => {
                entry.clear();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(Status::Pass),
            Err(cause) => return Err(broken(cause)),
        }
        let bare = entry.trim().trim_end_matches(';');
        if matches!(bare, "\\q" | "quit" | "exit") {
            return Ok(Status::Pass);
        }
        if !bare.starts_with('\\') && bare != "help" && !concord_engine::is_complete(&entry) {
            continue;
        }
        editor.add_history_entry(entry.trim()).ok();
        if let Some(path) = history.as_ref().filter(|_| !secrets::may_hold_secret(&entry)) {
            remember(path, entry.trim()).ok();
        }
        runner.resume();
        if let Err(error) = obey(runner, &std::mem::take(&mut entry), &mut format).await {
            output::print_error(&error);
        }
    }
}

async fn obey(runner: &Runner, entry: &str, format: &mut Format) -> Result<()> {
    let bare = entry.trim().trim_end_matches(';');
    let (word, rest) = bare.split_once(' ').unwrap_or((bare, ""));
    let sql = match (word, rest.trim()) {
        ("\\?" | "help", "") => return output::print(HELP).map(drop),
        ("\\d", "") => "SHOW SOURCES".into(),
        ("\\d", table) => format!("DESCRIBE {table}"),
        ("\\i", path) => sql::read_script(path.as_ref())?,
        ("\\format", name) => {
            *format = Format::from_str(name, true)
                .map_err(|_| error!(InvalidArgument, "the formats are table, csv and json"))?;
            return Ok(());
        }
        _ if word.starts_with('\\') => {
            return Err(error!(Syntax, "unknown command {word}").with_hint("Type \\? for help."));
        }
        _ => entry.into(),
    };
    for statement in concord_engine::parse(&sql)? {
        sql::print_result(runner, &statement, *format).await?;
    }
    Ok(())
}

fn history_path() -> Option<PathBuf> {
    let folder = dirs::data_dir()?.join("concord");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

/// Adds one entry to the file. The editor's own history also has the entries with secrets.
fn remember(path: &std::path::Path, entry: &str) -> rustyline::Result<()> {
    use rustyline::history::{FileHistory, History};
    let mut history = FileHistory::new();
    history.set_max_len(HISTORY_ENTRIES)?;
    history.add(entry)?;
    history.append(path)
}
