//! One pass over some parts as a job of the cluster: its tasks, and the reading of their answers.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use concord_canon::md5_hex;
use concord_error::{Error, Result, error};
use concord_federation::{Permit, cluster};
use futures::TryStreamExt;

use super::ClusterReader;
use super::answer::Answer;
use super::message::{Message, Report};
use super::task::{Input, Output, Task, TaskSnapshot, VERSION};
use crate::note::StaysHere;
use crate::read::hasher::RowHasher;
use crate::read::placement::Place;
use crate::read::pushdown::reply::RowReply;
use crate::read::{KeyRange, Rows, Scheme, Selection};
use crate::side::Part;

/// A smaller part is done here sooner than a job can start.
const MIN_ROWS: u64 = 10_000;
/// The most rows of a side whose digests a scan sends to the coordinator with no join in between.
const MAX_ROWS_WITHOUT_JOIN: u64 = 50_000_000;
/// Each join fetches a piece of the output of each task.
const MAX_JOINS: usize = 32;
/// The cluster deals the digests out by a hash of their number, which is even only if there are many.
const NUMBERS_FOR_EACH_JOIN: usize = 8;

#[derive(Clone, Copy)]
pub enum Pass<'a> {
    Scan(KeyRange),
    /// Of some buckets.
    Drill(&'a Selection),
}

pub struct Job<'a> {
    reader: &'a ClusterReader,
    /// The parts that it has taken, by their number.
    parts: Vec<usize>,
    /// Each with the number of its part.
    tasks: Vec<(usize, Task)>,
    /// One for each connection that an executor will open.
    permits: Vec<Permit>,
    is_scan: bool,
}

pub enum Outcome {
    Done(Box<Answer>),
    /// The parts that an executor could not open, each with the reason.
    Unreadable(BTreeMap<usize, String>),
}

impl<'a> Job<'a> {
    pub fn new(reader: &'a ClusterReader) -> Self {
        Self { reader, parts: Vec::new(), tasks: Vec::new(), permits: Vec::new(), is_scan: false }
    }

    pub fn parts(&self) -> Vec<usize> {
        self.parts.clone()
    }

    /// Adds the tasks of a part, or says why it stays here. One that is just small has no reason.
    pub fn take(
        &mut self,
        number: usize,
        scheme: &Scheme,
        pass: Pass<'_>,
    ) -> Result<(), Option<StaysHere>> {
        let shared = &self.reader.shared;
        let (table, place) = &self.reader.parts[number];
        let part = &table.part;
        if part.estimated_rows().is_some_and(|rows| (1..MIN_ROWS).contains(&rows)) {
            return Err(None);
        }
        if !shared.comparison.fields.groups.is_empty() {
            return Err(Some(StaysHere::Grouped));
        }
        if let Some(reason) = shared.cluster.unreadable.lock().get(&number) {
            return Err(Some(StaysHere::Unreadable(reason.clone())));
        }
        let (inputs, permits) = match part.remote() {
            Some(_) => self.reader.query_inputs(number, scheme, pass)?,
            None => (self.reader.file_inputs(number)?, Vec::new()),
        };
        let is_streamed = *place == Place::Streaming;
        let output = match pass {
            Pass::Drill(Selection { rows: Rows::Buckets(all), .. }) => {
                Output::Digests(Some(all.iter().map(|at| at.bucket).collect()))
            }
            _ if is_streamed => Output::Digests(None),
            _ => Output::Totals,
        };
        for input in inputs {
            let task = Task {
                version: VERSION.into(),
                number: self.tasks.len(),
                role: part.role,
                input,
                hasher: RowHasher::new(scheme, shared.comparison.fields.readings(part)),
                reply: (!is_streamed).then(|| RowReply::with_digests(scheme)),
                output: output.clone(),
                joins: 1,
            };
            self.tasks.push((number, task));
        }
        self.is_scan = matches!(pass, Pass::Scan(_));
        self.parts.push(number);
        self.permits.extend(permits);
        Ok(())
    }

    pub async fn run(mut self) -> Result<Outcome> {
        let comparison = &self.reader.shared.comparison;
        let joins = self.plan_joins();
        let mut answer = Box::<Answer>::default();
        answer.tasks = self.tasks.len();
        answer.digested_parts = self.parts();
        for (part, _) in self.tasks.iter().filter(|(_, task)| !task.sends_digests()) {
            answer.digested_parts.retain(|other| other != part);
        }
        let cluster = comparison.cx.resolver.cluster().filter(|_| !self.tasks.is_empty());
        let Some(cluster) = cluster else { return Ok(Outcome::Done(answer)) };
        let takes_snapshots = self.name_servers().await?;
        if !self.permits.is_empty() {
            for source in comparison.parts().flat_map(Part::sources).collect::<Vec<_>>() {
                source.close_idle().await;
            }
        }
        let mut messages = cluster.run(cluster::Job { tasks: self.encode()?, joins });
        let mut done = vec![None; self.tasks.len()];
        let mut unreadable = BTreeMap::new();
        while let Some(bytes) = messages.try_next().await? {
            comparison.cx.run.progress.receive(bytes.len() as u64);
            match Message::decode(&bytes)? {
                Message::Digests(role, digests) => answer.add_digests(role, &digests, &bytes)?,
                Message::Totals(role, totals) => answer.add_totals(role, totals, joins > 0),
                Message::Report(Report::Done { task, rows }) => {
                    let open = done.get_mut(task).filter(|rows| rows.is_none());
                    *open.ok_or_else(miscounted)? = Some(rows);
                }
                Message::Report(Report::Unreadable { task, reason }) => {
                    unreadable.insert(self.tasks.get(task).ok_or_else(miscounted)?.0, reason);
                }
                Message::Report(Report::Failed { role: Some(role), error }) => {
                    return Err(comparison.sides[role].in_read_error(error));
                }
                Message::Report(Report::Failed { role: None, error }) => return Err(error),
            }
        }
        if !unreadable.is_empty() {
            return Ok(Outcome::Unreadable(unreadable));
        }
        self.account_for(&done, &answer)?;
        self.reader.shared.cluster.has_taken_snapshots.fetch_or(takes_snapshots, Ordering::Relaxed);
        Ok(Outcome::Done(answer))
    }

    /// Settles how many joins there are. There are some if the tasks give the digests of every part.
    fn plan_joins(&mut self) -> usize {
        let parts = &self.reader.parts;
        let can_join = self.parts.len() == parts.len()
            && self.tasks.iter().all(|(_, task)| task.sends_digests());
        let joins = if can_join { self.tasks.len().min(MAX_JOINS) } else { 0 };
        for (part, task) in &mut self.tasks {
            task.joins = (NUMBERS_FOR_EACH_JOIN * joins).max(1) as u32;
            let rows = parts[*part].0.side.estimated_rows();
            if self.is_scan && !can_join && rows.is_none_or(|rows| rows > MAX_ROWS_WITHOUT_JOIN) {
                task.output = Output::Totals;
            }
        }
        joins
    }

    /// Tells each task that takes a new snapshot which server that must be of. Gives whether any does.
    async fn name_servers(&mut self) -> Result<bool> {
        let mut is_any = false;
        for (part, task) in &mut self.tasks {
            let table = &self.reader.parts[*part].0;
            if let Input::Query { snapshot: TaskSnapshot::New { server }, .. } = &mut task.input
                && let Some(query) = table.part.remote()
            {
                let instance = table.connections.instance(&query.source).await;
                let instance = instance.map_err(|error| table.side.in_read_error(error))?;
                *server = instance.map(md5_hex).unwrap_or_default();
                is_any = true;
            }
        }
        Ok(is_any)
    }

    fn encode(&self) -> Result<Vec<Vec<u8>>> {
        let encode = |(_, task): &(usize, Task)| {
            serde_json::to_vec(task).map_err(|cause| error!(Internal, "{cause}"))
        };
        self.tasks.iter().map(encode).collect()
    }

    /// Every task must have ended, and the rows that they found must be those that came here.
    fn account_for(&self, done: &[Option<u64>], answer: &Answer) -> Result<()> {
        let mut found = [0; 2];
        for ((part, task), rows) in self.tasks.iter().zip(done) {
            let rows = rows.ok_or_else(miscounted)?;
            found[task.role] += rows;
            let is_on_a_server = self.reader.parts[*part].0.part.is_on_a_server();
            if self.is_scan && is_on_a_server && task.reply.is_none() {
                self.reader.shared.count_values_read(rows);
            }
        }
        if found == answer.rows() { Ok(()) } else { Err(miscounted()) }
    }
}

fn miscounted() -> Error {
    error!(Internal, "the cluster lost or repeated a part of the answer")
}
