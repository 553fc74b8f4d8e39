//! `concord demo`: makes two sample databases with planted faults, and runs `concord diff` on them.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use clap::{Args, FromArgMatches};
use concord_engine::EngineConfig;
use concord_error::{Result, error};
use concord_report::Status;

use crate::output::text::{BOLD, CODE, DIM, paint, shell_word, wrap};
use crate::output::{print, terminal_width};
use crate::{diff, literal, serve};

const SHOP: &str = include_str!("../../../sql/demo/shop.sql");
const FAULTS: &str = include_str!("../../../sql/demo/faults.sql");
const CONSOLE: &str = include_str!("../../../sql/demo/console.sql");

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// Where to write shop.db and warehouse.db [default: in your cache folder]
    #[arg(long, value_name = "PATH")]
    folder: Option<PathBuf>,
    /// Opens the console on the sample databases, in place of the report
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new())]
    pub serve: bool,
    #[command(flatten, next_help_heading = "With --serve")]
    server: serve::Arguments,
}

pub async fn run(arguments: Arguments, config: EngineConfig) -> Result<Status> {
    let folder = match arguments.folder {
        Some(folder) => folder,
        None => default_folder()?,
    };
    let shop = create(&folder, "shop.db", &[SHOP])?;
    let warehouse = create(&folder, "warehouse.db", &[SHOP, FAULTS])?;
    if arguments.serve {
        let source = |name: &str, path: &str| {
            let path = path.replace('%', "%25").replace('?', "%3F").replace('#', "%23");
            format!("CREATE SOURCE {name} FROM {};", literal(&format!("sqlite://{path}")))
        };
        let set_up = source("shop", &shop) + &source("warehouse", &warehouse) + CONSOLE;
        // The sample's objects must not take the place of those in a store.
        let config = EngineConfig { state: None, job: None, ..config };
        return serve::serve(arguments.server, config, &set_up, show).await.map(|()| Status::Pass);
    }
    let [a, b] = [&shop, &warehouse].map(|path| shell_word(path));

    let story =
        "A shop's orders were copied to a warehouse, and some things went wrong on the way.";
    let command = paint(CODE, &format!("concord diff {a} orders {b} orders"));
    print(&format!("{}{} {command}\n\n", wrap("", story, terminal_width()), paint(DIM, "$")))?;
    let words = ["diff", "--show=8", "--", &shop, "orders", &warehouse, "orders"];
    let matches =
        diff::Arguments::augment_args(clap::Command::new("diff")).try_get_matches_from(words);
    let arguments = matches.and_then(|matches| diff::Arguments::from_arg_matches(&matches));
    diff::run(arguments.map_err(|fault| error!(Internal, "{fault}"))?, config).await?;

    let source =
        |name| format!("CREATE SOURCE {name} FROM {}", literal(&format!("sqlite://{name}.db")));
    let by_cause = "SELECT column_name, cause, count(*) \
        FROM reconcile_diff('shop.orders', 'warehouse.orders') GROUP BY 1, 2";
    let sql = [source("shop"), source("warehouse"), by_cause.into()];
    let sql = sql.map(|sql| format!("-c {}", shell_word(&sql))).join(" \\\n      ");
    let steps = [
        ("Go to the sample databases", format!("cd {}", shell_word(&folder.to_string_lossy()))),
        (
            "Accept the differences that do not matter",
            "concord diff shop.db warehouse.db orders --ignore-case email --empty-is-null note"
                .into(),
        ),
        (
            "Compare every table",
            "concord diff shop.db warehouse.db --ignore-case email --empty-is-null note".into(),
        ),
        ("Ask in SQL", format!("concord sql {sql}")),
    ];
    let steps = steps.map(|(what, command)| format!("  {what}:\n    {}\n", paint(CODE, &command)));
    print(&format!("\n{}\n{}", paint(BOLD, "Try next"), steps.concat()))?;
    print(&format!("\n{} shows all this in a browser.\n", paint(CODE, "concord demo --serve")))?;
    Ok(Status::Pass)
}

/// Says where the console is, and opens it for a person at a terminal.
fn show(url: &str) -> Result<()> {
    print(&format!("The console is at {}\nCtrl-C stops it.\n", paint(CODE, url)))?;
    if std::io::stdout().is_terminal() {
        let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
        let mut command = tokio::process::Command::new(opener);
        command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // Without a browser, the line above is enough.
        let _ = command.spawn();
    }
    Ok(())
}

/// A folder that stays, so that the commands to try next work.
fn default_folder() -> Result<PathBuf> {
    let cached = dirs::cache_dir().map(|folder| folder.join("concord/demo"));
    match cached.filter(|folder| std::fs::create_dir_all(folder).is_ok()) {
        Some(folder) => Ok(folder),
        None => Ok(tempfile::Builder::new().prefix("concord-demo").tempdir()?.keep()),
    }
}

/// Writes a database under another name and then renames it, so that two demos can run at once.
fn create(folder: &Path, name: &str, scripts: &[&str]) -> Result<String> {
    let path = std::path::absolute(folder.join(name))?;
    if path.exists() && !is_sample(&path) {
        return Err(error!(ObjectInUse, "\"{}\" exists, and is not the demo's", path.display())
            .with_hint("Name another folder with --folder."));
    }
    let write = || -> Result<(), Box<dyn std::error::Error>> {
        std::fs::create_dir_all(folder)?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        let connection = rusqlite::Connection::open(file.path())?;
        connection.pragma_update(None, "application_id", SAMPLE_ID)?;
        connection.execute_batch(&format!("BEGIN; {} COMMIT;", scripts.concat()))?;
        drop(connection);
        file.persist(&path)?;
        Ok(())
    };
    write().map_err(|cause| error!(Io, "cannot write \"{}\": {cause}", path.display()))?;
    Ok(path.to_string_lossy().into())
}

/// Marks the files that the demo may replace.
const SAMPLE_ID: i32 = i32::from_be_bytes(*b"demo");

fn is_sample(path: &Path) -> bool {
    rusqlite::Connection::open_with_flags(path, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY)
        .and_then(|file| file.pragma_query_value(None, "application_id", |row| row.get(0)))
        .is_ok_and(|id: i32| id == SAMPLE_ID)
}
