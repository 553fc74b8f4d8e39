//! `concord sql`: runs statements and prints their rows.

use std::io::{IsTerminal, Read};
use std::path::Path;
use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches};
use concord_engine::{EngineConfig, Outcome, Statement};
use concord_error::{Result, error};
use concord_report::Status;

use crate::output::text::{DIM, paint};
use crate::output::{self, Format, Printer};
use crate::prompt;
use crate::runner::{Runner, Signals, with_runner};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scripts: Scripts,
    /// `json` is one object a row and one row a line; `csv` writes NULL as nothing and '' as ""
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

/// The values of `-c` and `-f`, in the order in which they were given.
struct Scripts(Vec<Script>);

enum Script {
    Text(String),
    File(String),
}

pub async fn run(arguments: Arguments, config: EngineConfig) -> Result<Status> {
    let Arguments { scripts: Scripts(mut scripts), format } = arguments;
    if scripts.is_empty() && std::io::stdin().is_terminal() {
        let work = async |runner: &Runner| prompt::run(runner, format).await;
        return with_runner(config, Signals::Interrupt, work).await;
    }
    if scripts.is_empty() {
        scripts.push(Script::File("-".into()));
    }
    // All is parsed first, so that a mistake near the end does not leave a script half run.
    let mut statements = Vec::new();
    for script in scripts {
        statements.extend(match script {
            Script::Text(sql) => concord_engine::parse(&sql)?,
            Script::File(path) => concord_engine::parse(&read_script(path.as_ref())?)
                .map_err(|error| if path == "-" { error } else { error.within(&path) })?,
        });
    }
    with_runner(config, Signals::InterruptAndTerminate, async |runner| {
        for statement in &statements {
            if !print_result(runner, statement, format).await? {
                return Ok(Status::Error);
            }
        }
        Ok(Status::Pass)
    })
    .await
}

/// Runs a statement and prints what it gives. `false` means that nobody reads the output any more.
pub async fn print_result(runner: &Runner, statement: &Statement, format: Format) -> Result<bool> {
    let print = if format == Format::Table { output::print } else { output::print_data };
    let mut running = runner.start(statement, Arc::new(runner.session.new_run())).await?;
    let mut printer = match &running.outcome {
        Outcome::Rows(rows) => Printer::new(format, &rows.schema()),
        Outcome::Done { tag } if format == Format::Table => {
            running.hide_progress();
            return print(&format!("{}\n", paint(DIM, tag)));
        }
        Outcome::Done { .. } => return Ok(true),
    };
    while let Some(batch) = running.next_batch().await? {
        let text = printer.push(&batch)?;
        if !text.is_empty() && std::io::stdout().is_terminal() {
            running.hide_progress();
        }
        if !print(&text)? {
            return Ok(false);
        }
    }
    running.hide_progress();
    print(&printer.finish())
}

/// The text of a script file, or of stdin for `-`.
pub fn read_script(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        std::io::stdin().read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
    };
    let name = crate::secrets::hide_in_word(&path.to_string_lossy());
    read.map_err(|cause| error!(Io, "cannot read the script \"{name}\": {cause}"))?;
    // A byte-order mark overrides UTF-8: SQL Server's tools save scripts as UTF-16.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        (_, encoding, true) => {
            Err(error!(InvalidData, "the script \"{name}\" is not valid {}", encoding.name()))
        }
    }
}

impl clap::Args for Scripts {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |name: &'static str| Arg::new(name).long(name).action(ArgAction::Append);
        let text = flag("command").short('c').value_name("SQL").allow_hyphen_values(true);
        let file = flag("file").short('f').value_name("FILE");
        command
            .arg(text.help("Statements to run; may be repeated"))
            .arg(file.help("A script to run, or - for stdin; may be repeated"))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Scripts {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name| {
            let values = matches.get_many::<String>(name).into_iter().flatten().cloned();
            matches.indices_of(name).into_iter().flatten().zip(values)
        };
        let texts = given("command").map(|(place, sql)| (place, Script::Text(sql)));
        let files = given("file").map(|(place, path)| (place, Script::File(path)));
        let mut scripts: Vec<_> = texts.chain(files).collect();
        scripts.sort_by_key(|(place, _)| *place);
        Ok(Self(scripts.into_iter().map(|(_, script)| script).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|scripts| *self = scripts)
    }
}
