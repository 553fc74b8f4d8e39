//! The names of what writers and file managers leave in a folder, and that is no part of its data.
//!
//! Invariant: a name that is not known here is read or refused, whatever it starts with.

const NAMES: &[&str] = &[
    // Hadoop, Spark, Hive and Impala: outcomes, summaries and unfinished work.
    "_SUCCESS",
    "_metadata",
    "_common_metadata",
    "_logs",
    "_temporary",
    "_spark_metadata",
    "_impala_insert_staging",
    // Tables that keep a log.
    "_delta_log",
    "_symlink_format_manifest",
    ".hoodie",
    // File managers, Git and Jupyter.
    ".DS_Store",
    "__MACOSX",
    "Thumbs.db",
    "desktop.ini",
    ".git",
    ".gitattributes",
    ".gitignore",
    ".gitkeep",
    ".keep",
    ".ipynb_checkpoints",
];

const PREFIXES: &[&str] = &[
    // The commits of Databricks, and the staging folders of Spark and Hive.
    "_started_",
    "_committed_",
    ".spark-staging-",
    ".hive-staging",
    // The attributes of a file on macOS, and the locks of Office and LibreOffice.
    "._",
    "~$",
    ".~lock.",
];

/// Whether the name of a file or a folder is a known marker.
pub fn is_marker(name: &str) -> bool {
    NAMES.contains(&name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        // Hadoop's stand-in for a folder on S3.
        || name.ends_with("_$folder$")
        // A part that Flink has not committed.
        || (name.starts_with('.') && name.contains(".inprogress"))
}
