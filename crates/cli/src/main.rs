//! The `concord` command: its arguments, its error messages and its exit status.

mod check;
mod cluster;
mod demo;
mod diff;
mod doctor;
mod output;
mod password;
mod progress;
mod prompt;
mod runner;
mod secrets;
mod serve;
mod sql;
mod status;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use concord_cluster::Ballista;
use concord_engine::{EngineConfig, StoreAccess};
use concord_error::{Result, error};
use concord_federation::Job;
use concord_report::Status;
use tracing_subscriber::EnvFilter;

const AFTER_HELP: &str = "\
Exit status: 0 passed, 1 differences, 2 could not tell.
Each flag has a variable: --memory-limit is CONCORD_MEMORY_LIMIT.";

/// Finds out whether a copy holds the same data as the original, which rows differ, and why.
#[derive(Parser)]
#[command(name = "concord", version, after_help = AFTER_HELP, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The store of saved objects and history [default: in memory; for `serve`, in your data folder]
    #[arg(long, global = true, value_name = "PATH", help_heading = "Engine")]
    state: Option<PathBuf>,
    /// Goes on from where the same command was stopped. It needs --state
    #[arg(long, global = true, help_heading = "Engine", value_parser = clap::builder::BoolishValueParser::new())]
    resume: bool,
    /// Lets --resume pass over finished rows where a side cannot show updates, as on MySQL
    #[arg(long, global = true, help_heading = "Engine", value_parser = clap::builder::BoolishValueParser::new())]
    assume_no_updates: bool,
    /// Bounds the engine's memory, as in 512M or 2G
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, help_heading = "Engine")]
    memory_limit: Option<usize>,
    /// Bounds the files that hold a source's rows while they wait for their reader [default: 4G]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, help_heading = "Engine")]
    spool_limit: Option<usize>,
    /// The scheduler of a cluster that takes the heavy work of checks, as in df://host:50050
    #[arg(long, global = true, value_name = "URL", help_heading = "Engine")]
    cluster: Option<String>,
    /// The secret that all members of the cluster share [default: made in your data folder]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Engine")]
    cluster_secret_file: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Reconciles two sample databases with planted faults
    Demo(demo::Arguments),
    /// Compares two tables, files or databases, and prints a report
    Diff(diff::Arguments),
    /// Runs SQL, or opens a prompt
    Sql(sql::Arguments),
    /// Runs a SQL script, and sets the exit status from its checks
    Check(check::Arguments),
    /// Tries a source, and prints what works, what does not, and which grant is missing
    Doctor(doctor::Arguments),
    /// Runs the server
    Serve(serve::Arguments),
    /// Runs the scheduler of a cluster
    Scheduler(cluster::SchedulerArguments),
    /// Runs an executor of the cluster that --cluster names
    Executor(cluster::ExecutorArguments),
    /// Prints the script that completes this command's arguments in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let words = diff::settle_bare_flags(std::env::args_os().collect());
    let status = parse(&words).and_then(run_on_large_stack).unwrap_or_else(|error| {
        output::print_error(&error);
        Status::from_error(&error)
    });
    ExitCode::from(status::exit_code(status))
}

/// The deepest statement that the engine accepts needs more stack than the main thread has.
fn run_on_large_stack(cli: Cli) -> Result<Status> {
    let runtime = concord_engine::runtime()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().stack_size(concord_engine::limits::STACK_BYTES);
    let outcome = thread.spawn(move || handle.block_on(run(cli)))?.join();
    // The engine has shut down. A driver that cannot be interrupted must not hold up the exit.
    // The others are joined: glibc can crash when a thread is detached just as it ends.
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
    outcome.unwrap_or_else(|_| Err(error!(Internal, "the command met a fault in Concord")))
}

async fn run(cli: Cli) -> Result<Status> {
    let secret_file = cli.cluster_secret_file.as_deref();
    let scheduler_at = |url| Ballista::at(url, cluster::credentials(secret_file)?);
    let scheduler = cli.cluster.as_deref().map(scheduler_at).transpose()?;
    let is_one_job = matches!(cli.command, Command::Diff(_) | Command::Check(_) | Command::Sql(_));
    if cli.resume && !(is_one_job && cli.state.is_some()) {
        return Err(error!(InvalidArgument, "--resume is for diff, check and sql with --state")
            .with_hint("A command saves its finished ranges in the store that --state names."));
    }
    if cli.assume_no_updates && !cli.resume {
        return Err(error!(InvalidArgument, "--assume-no-updates is for --resume"));
    }
    let mut job = Job::new("command", cli.resume);
    job.assumes_no_updates = cli.assume_no_updates;
    let job = (is_one_job && cli.state.is_some()).then(|| Arc::new(job));
    let may_only_read = is_one_job && !cli.resume;
    let config = EngineConfig {
        job,
        state: cli.state,
        store_access: if may_only_read { StoreAccess::HoldOrRead } else { StoreAccess::Hold },
        memory_limit_bytes: cli.memory_limit,
        spool_limit_bytes: cli.spool_limit,
        cluster: scheduler.clone().map(|scheduler| Arc::new(scheduler) as _),
        reuses_files: false,
    };
    let keeps_a_log = matches!(
        cli.command,
        Command::Serve(_)
            | Command::Demo(demo::Arguments { serve: true, .. })
            | Command::Scheduler(_)
            | Command::Executor(_)
    );
    if !keeps_a_log && let Ok(filter) = EnvFilter::try_from_env("CONCORD_LOG") {
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    }
    if !keeps_a_log {
        password::allow_prompts();
    }
    match cli.command {
        Command::Demo(arguments) => demo::run(arguments, config).await,
        Command::Diff(arguments) => diff::run(arguments, config).await,
        Command::Sql(arguments) => sql::run(arguments, config).await,
        Command::Check(arguments) => check::run(arguments, config).await,
        Command::Doctor(arguments) => doctor::run(arguments, config).await,
        Command::Serve(arguments) => serve::run(arguments, config).await.map(|()| Status::Pass),
        Command::Scheduler(arguments) => {
            cluster::scheduler(arguments, secret_file).await.map(|()| Status::Pass)
        }
        Command::Executor(arguments) => {
            cluster::executor(arguments, scheduler, secret_file, config)
                .await
                .map(|()| Status::Pass)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "concord", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(Status::Pass)
        }
    }
}

/// Exits on a usage error, and after printing the help or the version.
fn parse(words: &[OsString]) -> Result<Cli> {
    let command = with_variables(Cli::command());
    let matches = command.clone().try_get_matches_from(words).unwrap_or_else(|fault| {
        if !fault.use_stderr() {
            fault.exit();
        }
        // The message quotes the word at fault, so it is made again from words without secrets.
        let words = words.iter().map(|word| secrets::hide_in_word(&word.to_string_lossy()));
        let fault = command.try_get_matches_from(words).err().unwrap_or(fault);
        anstream::eprint!("{}", secrets::hide_in_text(&fault.render().ansi().to_string()));
        std::process::exit(status::exit_code(Status::Error).into())
    });
    Cli::from_arg_matches(&matches).map_err(|fault| error!(Internal, "{fault}"))
}

/// Gives each flag its `CONCORD_*` variable. The help states the rule once, and never shows a value.
fn with_variables(command: clap::Command) -> clap::Command {
    let command = command.mut_args(|flag| match flag.get_long() {
        Some(name) if flag.get_env().is_none() => {
            let variable = format!("CONCORD_{}", name.to_uppercase().replace('-', "_"));
            flag.env(variable).hide_env(true)
        }
        _ => flag.hide_env(true),
    });
    command.after_help(AFTER_HELP).mut_subcommands(with_variables)
}

fn parse_size(text: &str) -> Result<usize, String> {
    let unit_at = text.find(char::is_alphabetic).unwrap_or(text.len());
    let power = match text[unit_at..].to_uppercase().as_str() {
        "" | "B" => Some(0),
        "K" | "KB" | "KIB" => Some(1),
        "M" | "MB" | "MIB" => Some(2),
        "G" | "GB" | "GIB" => Some(3),
        "T" | "TB" | "TIB" => Some(4),
        _ => None,
    };
    let number = text[..unit_at].trim().parse::<f64>().ok();
    let bytes = number.zip(power).map(|(number, power)| number * 1024_f64.powi(power));
    let bytes = bytes.filter(|bytes| (1.0..usize::MAX as f64).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or_else(|| "expected a size such as 512M or 2G".into())
}

fn assignment(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.into())),
        _ => Err("expected NAME=VALUE".into()),
    }
}

/// `text` as a string in SQL.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
