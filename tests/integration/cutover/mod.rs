//! Whether it is safe to switch: structure, replicas, `--cutover` and the record of a run.

mod engines;
mod pgloader;
mod record;
mod replicas;
mod structure;
mod writes;

use crate::support::{Concord, run_concord};

/// The exit status of `concord diff --cutover`, its last line, and all that it printed.
async fn cutover(arguments: &[&str]) -> (i32, String, String) {
    let output = run_concord(&[&["diff", "--cutover"], arguments].concat()).await;
    let last = output.stdout.lines().last().unwrap_or_else(|| panic!("{output:?}")).to_owned();
    (output.status.unwrap(), last, output.stdout)
}

/// The objects that do not pass, each as `status|object|name`.
async fn faults(concord: &Concord, arguments: &str) -> Vec<String> {
    let sql = format!(
        "SELECT status, object, coalesce(name, summary) FROM reconcile_structure({arguments})
         WHERE status <> 'pass' ORDER BY 2, 3"
    );
    concord.lines(&sql).await
}
