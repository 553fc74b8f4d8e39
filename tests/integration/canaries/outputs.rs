//! Sends calls through each of the program's outputs, and keeps all that comes out.

use std::sync::Arc;

use regex::Regex;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Guard;
use super::calls::{Call, Placement, Setup};
use super::tables::{Canaries, Tables};
use crate::monitors::receivers::Receiver;
use crate::server::Server;
use crate::support::{Output, Proxy, concord_command, eventually, literal, run_concord};

/// The store of the command line. The server holds its own.
const STORE: &str = "--state=command-line.db";

/// The exit status of a command that could not tell.
const ERROR_STATUS: i32 = 2;

/// One text that a user could see.
pub struct Shown {
    /// The kind of output, such as `concord sql --format csv`.
    pub output: String,
    /// The call or table that it came from.
    pub origin: String,
    pub text: String,
    /// Whether it is that output, and not an error in its place.
    pub has_worked: bool,
}

/// How one call ended in SQL.
pub struct Outcome {
    pub function: &'static str,
    pub origin: String,
    /// The error, or the result if all its rows are errors.
    pub failure: Option<String>,
}

/// One setup under one guard, with all that it has given so far.
pub struct Trial {
    setup: &'static Setup,
    pub guard: Guard,
    pub shown: Vec<Shown>,
    pub outcomes: Vec<Outcome>,
    /// Where a database sent a canary, and an excerpt.
    pub canaries_on_the_wire: Vec<(String, String)>,
    canaries: Canaries,
    folder: Arc<TempDir>,
    server: Server,
    client: Client,
    proxies: [Proxy; 2],
}

/// The status and the body of an HTTP reply.
struct Reply {
    is_success: bool,
    text: String,
}

impl Reply {
    async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        Self { is_success: response.status().is_success(), text: response.text().await.unwrap() }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

/// The values that a command's help lists for `--format`.
async fn formats(command: &str) -> Vec<String> {
    let help = run_concord(&[command, "--help"]).await.exits(0).stdout;
    let listed = Regex::new(r"(?s)--format <.*?\[possible\s+values:(.*?)\]").unwrap();
    listed.captures(&help).unwrap()[1].split(',').map(|name| name.trim().into()).collect()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap_or_else(|| panic!("{array} is no array"))
}

/// Whether a reply of `/sql` has a `status` column that is `error` in every row.
fn has_only_errors(result: &Value) -> bool {
    let status = items(&result["columns"]).iter().position(|column| column == "status");
    status.is_some_and(|status| items(&result["rows"]).iter().all(|row| row[status] == "error"))
}

impl Trial {
    pub async fn start(tables: &Tables, setup: &'static Setup, guard: Guard) -> Self {
        let proxies = [Proxy::plain(&tables.postgres).await, Proxy::plain(&tables.mariadb).await];
        let [pg, my] = proxies.each_ref().map(|proxy| literal(&proxy.url));
        let [files, plain_files] = [&tables.files, &tables.plain_files]
            .map(|folder| literal(folder.path().to_str().unwrap()));
        let egress = if guard == Guard::Egress { "hashes" } else { "values" };
        let sources = format!(
            "CREATE SOURCE pg FROM {pg} WITH (egress = '{egress}');
             CREATE SOURCE my FROM {my} WITH (egress = '{egress}');
             CREATE SOURCE files FROM {files}; CREATE SOURCE plain_files FROM {plain_files};"
        );
        let folder = Arc::new(TempDir::new().unwrap());
        let trial = Self {
            setup,
            guard,
            shown: Vec::new(),
            outcomes: Vec::new(),
            canaries_on_the_wire: Vec::new(),
            canaries: Canaries::values(),
            server: Server::start_in(folder.clone(), &sources, |serve| serve).await,
            folder,
            client: Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap(),
            proxies,
        };
        trial.run_command(&["sql".into(), "-c".into(), sources]).await.exits(0);
        trial
    }

    /// The outputs that hold all that a check finds and sends, which depends on where rows are hashed.
    pub async fn run_checks(&mut self, placement: Placement) {
        let calls = Call::all(self.setup, placement, self.guard);
        self.select(&calls).await;
        self.explain("EXPLAIN ANALYZE", &calls).await;
        if let Some(content) = calls.iter().find(|call| call.function == "reconcile_content") {
            self.request_run("/reconciliation/deep", content).await;
        }
    }

    /// The outputs that present those findings in other ways. [`Self::run_checks`] must have run.
    pub async fn run_other_outputs(&mut self, placement: Placement) {
        let calls = Call::all(self.setup, placement, self.guard);
        self.explain("EXPLAIN", &calls).await;
        self.request_runs(&calls).await;
        self.diff(&calls).await;
        self.print(&calls).await;
        self.check(&calls).await;
        self.monitor(&calls).await;
    }

    /// Adds the history and the log, and stops the server.
    pub async fn finish(mut self) -> Self {
        let listed =
            "SELECT table_name FROM information_schema.tables WHERE table_schema = 'concord'";
        for row in items(&self.sql(listed).await.json()["rows"]) {
            let table = format!("concord.{}", row[0].as_str().unwrap());
            let reply = self.sql(&format!("SELECT * FROM {table}")).await;
            self.keep("history", &table, reply.text, reply.is_success);
        }
        let runs = self.get("/reconciliation/runs?limit=200").await;
        self.keep("HTTP JSON", "the list of runs", runs.text, runs.is_success);
        self.keep("log", "concord serve", self.server.log(), true);
        self.server.child.kill().await.unwrap();
        self
    }

    pub fn has_run(&self, function: &str) -> bool {
        self.outcomes
            .iter()
            .any(|outcome| outcome.function == function && outcome.failure.is_none())
    }

    /// Each call's rows and notices, or its error.
    pub async fn select(&mut self, calls: &[Call]) {
        for call in calls {
            let reply = self.sql(&call.sql()).await;
            let result = reply.json();
            let has_failed = !reply.is_success || has_only_errors(&result);
            if reply.is_success {
                self.keep("rows", &call.origin, result["rows"].to_string(), true);
                self.keep("notices", &call.origin, result["notices"].to_string(), true);
            } else {
                self.keep("errors", &call.origin, reply.text.clone(), true);
            }
            let failure = has_failed.then_some(reply.text);
            self.outcomes.push(Outcome {
                function: call.function,
                origin: call.origin.clone(),
                failure,
            });
        }
    }

    async fn explain(&mut self, keywords: &str, calls: &[Call]) {
        for call in calls {
            let reply = self.sql(&format!("{keywords} {}", call.sql())).await;
            self.keep(keywords, &call.origin, reply.text, reply.is_success);
        }
    }

    /// Posts a call to a route, and gives the number of the run if one was started.
    async fn request_run(&mut self, route: &str, call: &Call) -> Option<i64> {
        let reply = self.post(route, &call.request()).await;
        let run_id = reply.json()["run_id"].as_i64();
        self.keep("HTTP JSON", &format!("{route}, {}", call.origin), reply.text, reply.is_success);
        run_id
    }

    /// Posts each call to the routes that take it, and downloads the run's CSV and report.
    async fn request_runs(&mut self, calls: &[Call]) {
        let document = self.get("/openapi.json").await.json();
        for (route, methods) in document["paths"].as_object().unwrap() {
            if !methods["post"]["requestBody"].to_string().contains("/RunRequest") {
                continue;
            }
            // A route that names no check runs the content check.
            let is_taken =
                |call: &&Call| route.contains("{check}") || call.function == "reconcile_content";
            for call in calls.iter().filter(is_taken) {
                let route =
                    route.replace("{check}", call.function.trim_start_matches("reconcile_"));
                let origin = format!("{route}, {}", call.origin);
                let Some(run_id) = self.request_run(&route, call).await else { continue };
                for (output, part) in [("HTTP CSV", "diff"), ("HTTP report", "report")] {
                    let reply = self.get(&format!("/reconciliation/runs/{run_id}/{part}")).await;
                    self.keep(output, &origin, reply.text, reply.is_success);
                }
            }
        }
    }

    /// `concord diff` of two tables, and of two databases.
    async fn diff(&mut self, calls: &[Call]) {
        let is_diff =
            |call: &&Call| ["reconcile_content", "reconcile_all"].contains(&call.function);
        for format in formats("diff").await {
            for call in calls.iter().filter(is_diff) {
                let mut arguments = vec!["diff".into(), format!("--format={format}")];
                arguments.extend(call.flags());
                arguments
                    .extend((call.function == "reconcile_content").then(|| "--drilldown".into()));
                let output = self.run_command(&arguments).await;
                self.keep_output(&format!("concord diff --format {format}"), &call.origin, output);
            }
        }
    }

    /// `concord sql`, which stops at an error, and so gets only the calls that ran.
    async fn print(&mut self, calls: &[Call]) {
        let has_run = |call: &&Call| {
            self.outcomes.iter().any(|seen| seen.origin == call.origin && seen.failure.is_none())
        };
        let script: String = calls.iter().filter(has_run).map(|call| call.sql() + ";\n").collect();
        if script.is_empty() {
            return;
        }
        for format in formats("sql").await {
            let arguments =
                ["sql".into(), format!("--format={format}"), "-c".into(), script.clone()];
            let output = self.run_command(&arguments).await.exits(0);
            self.keep_output(&format!("concord sql --format {format}"), "a script", output);
        }
    }

    /// `concord check`, which goes on after an error.
    async fn check(&mut self, calls: &[Call]) {
        let script: String = calls.iter().map(|call| call.sql() + ";\n").collect();
        std::fs::write(self.folder.path().join("checks.sql"), script).unwrap();
        let arguments = ["check", "checks.sql", "--junit=junit.xml"].map(String::from);
        let output = self.run_command(&arguments).await;
        let junit = std::fs::read_to_string(self.folder.path().join("junit.xml")).unwrap();
        let has_verdicts = junit.contains("<failure");
        self.keep("concord check", "a script", output.stdout + &output.stderr, has_verdicts);
        self.keep("JUnit", "a script", junit, has_verdicts);
    }

    /// Runs each call that a monitor takes as a monitor, with an alert on every run.
    async fn monitor(&mut self, calls: &[Call]) {
        let receiver = Receiver::start().await;
        self.execute(&format!("CREATE CHANNEL hook FROM {}", literal(&receiver.url))).await;
        let mut runs = 0;
        for call in calls {
            let name = call.function;
            let create = format!("CREATE MONITOR {name} SCHEDULE '1 week' AS {}", call.sql());
            let created = self.sql(&create).await;
            if !created.is_success {
                self.keep(
                    "errors",
                    &format!("CREATE MONITOR, {}", call.origin),
                    created.text,
                    true,
                );
                continue;
            }
            self.execute(&format!("CREATE ALERT {name} ON {name} WHEN true NOTIFY hook")).await;
            for _ in 0..if self.setup.has_window() { 2 } else { 1 } {
                let results = self.execute(&format!("RUN MONITOR {name}")).await;
                self.keep("RUN MONITOR", &call.origin, results, true);
                runs += 1;
            }
        }
        eventually("each run has alerted", async || receiver.messages().len() >= runs).await;
        for message in receiver.messages() {
            self.keep("alerts", message["monitor"].as_str().unwrap(), message.to_string(), true);
        }
    }

    /// Keeps a text, and looks at what the databases have sent since the last one.
    fn keep(&mut self, output: &str, origin: &str, text: String, has_worked: bool) {
        for proxy in &self.proxies {
            if let Some(excerpt) = self.canaries.find_in_bytes(&proxy.received()) {
                self.canaries_on_the_wire.push((format!("{output}, {origin}"), excerpt));
            }
            proxy.reset();
        }
        self.shown.push(Shown { output: output.into(), origin: origin.into(), text, has_worked });
    }

    fn keep_output(&mut self, name: &str, origin: &str, output: Output) {
        let has_worked = output.status != Some(ERROR_STATUS);
        self.keep(name, origin, output.stdout + &output.stderr, has_worked);
    }

    async fn run_command(&self, arguments: &[String]) -> Output {
        let mut command = concord_command();
        command.current_dir(self.folder.path()).args(arguments).arg(STORE);
        Output::of(command.spawn().unwrap()).await
    }

    /// The reply to a statement that must succeed.
    async fn execute(&self, sql: &str) -> String {
        let reply = self.sql(sql).await;
        assert!(reply.is_success, "{}\nin: {sql}", reply.text);
        reply.text
    }

    async fn sql(&self, sql: &str) -> Reply {
        self.post("/sql", &json!({ "sql": sql })).await
    }

    async fn post(&self, route: &str, body: &Value) -> Reply {
        Reply::to(self.client.post(format!("http://{}{route}", self.server.http)).json(body)).await
    }

    async fn get(&self, route: &str) -> Reply {
        Reply::to(self.client.get(format!("http://{}{route}", self.server.http))).await
    }
}
