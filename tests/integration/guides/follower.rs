//! Follows a guide as its reader would: saves its files, runs its commands, and reads their output.
//!
//! A block that starts with a file's name in a comment is that file. One marked `sh` is a step, and
//! a `text` block after it has lines that the step must print, up to any `…`. One marked `sh server`
//! runs until the guide ends.

use std::path::Path;
use std::process::Stdio;

use regex::Regex;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::support::{Output, assert_contains, concord_command, eventually, repository_path};

const USUAL_ADDRESS: &str = "127.0.0.1:5439";

pub struct Follower {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Follower {
    pub fn new(variables: &[(&str, &str)]) -> Self {
        let follower = Self { folder: TempDir::new().unwrap(), variables: Vec::new() };
        std::fs::create_dir(follower.path().join("bin")).unwrap();
        follower.install("concord", concord_command().as_std().get_program().as_ref());
        variables.iter().fold(follower, |follower, (name, value)| follower.with(name, value))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Puts a program on the reader's path.
    pub fn install(&self, name: &str, program: &Path) {
        std::os::unix::fs::symlink(program, self.path().join("bin").join(name)).unwrap();
    }

    /// Goes through a guide, whose steps must end with these exit statuses, and gives their output.
    pub async fn follow(&self, guide: &str, statuses: &[i32]) -> Vec<String> {
        let page = std::fs::read_to_string(repository_path(&format!("docs/guides/{guide}.md")));
        let page = page.unwrap();
        let block = Regex::new(r"(?s)```([\w ]+)\n(.*?)```").unwrap();
        let file_name = Regex::new(r"^(?:--|#) (\S+\.\w+)\n").unwrap();
        let mut outputs: Vec<String> = Vec::new();
        let mut exports = String::new();
        let mut server: Option<(Child, String)> = None;
        for (_, [mark, text]) in block.captures_iter(&page).map(|found| found.extract()) {
            match (mark, file_name.captures(text)) {
                (_, Some(name)) => self.save(&name[1], text),
                ("sh", _) if text.starts_with("export ") => {
                    let address = server.as_ref().map_or(USUAL_ADDRESS, |(_, address)| address);
                    exports += &text.replace(USUAL_ADDRESS, address);
                }
                ("sh", _) => {
                    let output = self.run(&format!("{exports}{text}")).await;
                    let output = output.exits(statuses[outputs.len()]);
                    outputs.push(output.stdout + &output.stderr);
                }
                ("sh server", _) => server = Some(self.serve(text).await),
                ("text", _) => {
                    let lines: Vec<_> =
                        text.lines().map(|line| line.trim_end_matches('…')).collect();
                    assert_contains(outputs.last().unwrap(), &lines);
                }
                (other, _) => assert_eq!(other, "csv", "a block of {guide} is not run"),
            }
        }
        assert_eq!(outputs.len(), statuses.len());
        outputs
    }

    pub fn save(&self, name: &str, text: &str) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub async fn run(&self, script: &str) -> Output {
        Output::of(self.shell(script).spawn().unwrap()).await
    }

    /// Starts a server on ports of its own choice, and gives the address of its Postgres port.
    async fn serve(&self, command: &str) -> (Child, String) {
        let mut shell = self.shell(&format!("exec {} 2> server.log", command.trim()));
        for port in ["CONCORD_PG", "CONCORD_FLIGHT", "CONCORD_HTTP"] {
            shell.env(port, "127.0.0.1:0");
        }
        let server = shell.env("CONCORD_LOG_FORMAT", "json").spawn().unwrap();
        let ready = Regex::new(r#""pg":"([^"]+)""#).unwrap();
        let mut address = None;
        eventually("the server is ready", async || {
            let log = std::fs::read_to_string(self.path().join("server.log")).unwrap_or_default();
            address = ready.captures(&log).map(|found| found[1].to_owned());
            address.is_some()
        })
        .await;
        (server, address.unwrap())
    }

    fn shell(&self, script: &str) -> Command {
        let path = format!("{}/bin:{}", self.path().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-euc", script]).current_dir(self.path()).kill_on_drop(true);
        shell.env_clear().env("PATH", path).env("HOME", self.path()).env("LC_ALL", "C.UTF-8");
        shell.envs(self.variables.iter().cloned());
        shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        shell
    }
}
