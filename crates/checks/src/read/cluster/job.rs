//! One pass over some parts as a job of the cluster: its tasks, and the reading of their answers.

use async_stream::try_stream;
use concord_canon::{PerSide, Role};
use concord_error::{Error, Result, error};
use concord_federation::{Disclosure, Permit, RemoteQuery, cluster};
use futures::TryStreamExt;

use super::task::{Files, Input, Message, Report, Task, VERSION};
use crate::bind::Fields;
use crate::note::{Note, StaysHere};
use crate::read::hasher::RowHasher;
use crate::read::open::Shared;
use crate::read::placement::Place;
use crate::read::pushdown::Question;
use crate::read::pushdown::reply::RowReply;
use crate::read::{Digests, KeyRange, Replies, Rows, Scheme, Selection, conditions};
use crate::side::{Part, PinnedPart, RowRequest};

/// A smaller part is done here sooner than a job can start.
const MIN_ROWS: u64 = 10_000;
/// How Parquet files are shared out.
const ROWS_OF_A_SHARE: u64 = 4_000_000;
const MIN_SHARES: u64 = 4;
const MAX_SHARES: u64 = 256;
const JOINS_FOR_EACH_TASK: u32 = 8;

#[derive(Clone, Copy)]
pub enum Pass<'a> {
    Scan(KeyRange),
    /// Of some buckets.
    Drill(&'a Selection),
}

pub struct Job<'a> {
    shared: &'a Shared,
    /// Each with whether its rows count as values that left a server.
    tasks: Vec<(Task, bool)>,
    /// One for each connection that an executor will open.
    permits: Vec<Permit>,
    /// The large parts that stay here, and why.
    kept: Vec<(Role, String, StaysHere)>,
}

impl<'a> Job<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, tasks: Vec::new(), permits: Vec::new(), kept: Vec::new() }
    }

    /// Adds the tasks of a part. `false` if it stays here.
    pub fn take(
        &mut self,
        table: &PinnedPart,
        place: Place,
        scheme: &Scheme,
        pass: Pass<'_>,
    ) -> bool {
        let part = &table.part;
        if part.estimated_rows().is_some_and(|rows| (1..MIN_ROWS).contains(&rows)) {
            return false;
        }
        let inputs = match self.inputs(table, place, scheme, pass) {
            Ok(inputs) => inputs,
            Err(why) => {
                self.kept.push((part.role, part.label.clone(), why));
                return false;
            }
        };
        let buckets = match pass {
            Pass::Drill(Selection { rows: Rows::Buckets(all), .. }) => {
                Some(all.iter().map(|at| at.bucket).collect())
            }
            _ => None,
        };
        let is_streamed = place == Place::Streaming;
        let reads_values = is_streamed && part.is_on_a_server() && buckets.is_none();
        for input in inputs {
            let task = Task {
                version: VERSION.into(),
                number: self.tasks.len(),
                role: part.role,
                input,
                hasher: RowHasher::new(scheme, self.shared.comparison.fields.readings(part)),
                reply: (!is_streamed).then(|| RowReply::with_digests(scheme)),
                buckets: buckets.clone(),
                joins: 1,
            };
            self.tasks.push((task, reads_values));
        }
        true
    }

    /// What each of a part's tasks reads.
    fn inputs(
        &mut self,
        table: &PinnedPart,
        place: Place,
        scheme: &Scheme,
        pass: Pass<'_>,
    ) -> Result<Vec<Input>, StaysHere> {
        let comparison = &self.shared.comparison;
        let part = &table.part;
        if !comparison.fields.groups.is_empty() {
            return Err(StaysHere::Grouped);
        }
        if part.remote().is_none() {
            return parquet_inputs(&comparison.fields, part)
                .ok_or(StaysHere::NeitherTableNorParquet);
        }
        let query = self.query(table, place, scheme, pass).ok_or(StaysHere::Window)?;
        let source = &query.source;
        let snapshot = table.connections.snapshot(source).and_then(|held| held.token.clone());
        let snapshot = snapshot.filter(|_| table.is_steady()).ok_or(StaysHere::Snapshot)?;

        // The coordinator keeps two connections, and the parts on this source share the rest.
        let all_sources = comparison.parts().flat_map(Part::sources);
        let sharing = all_sources.filter(|other| other.name() == source.name()).count();
        let fair = (source.max_connections.saturating_sub(2) / sharing.max(1)).max(1);
        let mut permits: Vec<_> = (0..fair).map_while(|_| source.spare_permit()).collect();
        if permits.is_empty() {
            return Err(StaysHere::NoConnection);
        }
        let range = if let Pass::Scan(range) = pass { range } else { KeyRange::ALL };
        let pieces =
            conditions::split_range(range, permits.len(), scheme, &comparison.fields, part);
        let tasks = pieces.len().max(1);
        self.permits.extend(permits.drain(..tasks));
        let input = |piece: usize| {
            let mut statement = query.clone().filtered(pieces.get(piece).cloned()).statement();
            statement.is_large = true;
            Input::Query { source: source.name().into(), snapshot: snapshot.clone(), statement }
        };
        Ok((0..tasks).map(input).collect())
    }

    /// The query that the part's own reader would send. A range or some buckets take just one.
    fn query(
        &self,
        table: &PinnedPart,
        place: Place,
        scheme: &Scheme,
        pass: Pass<'_>,
    ) -> Option<RemoteQuery> {
        table.part.pushable()?;
        let question = match (place, pass) {
            (Place::Streaming, Pass::Scan(range)) => {
                return self.values_query(table, scheme, &Selection::new(Rows::Range(range)));
            }
            (Place::Streaming, Pass::Drill(selection)) => {
                return self.values_query(table, scheme, selection);
            }
            (_, Pass::Scan(range)) => Question::totals(self.shared, table, scheme, range),
            (_, Pass::Drill(selection)) => {
                let reply = RowReply::with_digests(scheme);
                Question::rows(self.shared, table, scheme, selection, reply, Vec::new())
            }
        };
        question.ok().map(|question| question.query.filtered(question.statements.concat()))
    }

    fn values_query(
        &self,
        table: &PinnedPart,
        scheme: &Scheme,
        selection: &Selection,
    ) -> Option<RemoteQuery> {
        let fields = &self.shared.comparison.fields;
        let columns = fields.columns(&fields.positions(), table.part.role);
        table.query_columns(&RowRequest {
            conditions: conditions::statements(&selection.rows, scheme, fields, &table.part, None)
                .concat(),
            reach: selection.reach,
            ..RowRequest::new(columns, Disclosure::Input)
        })
    }

    /// Says where the work was done, unless all parts were too small to ask.
    pub fn note(&self) -> Option<Note> {
        let has_news = !self.tasks.is_empty() || !self.kept.is_empty();
        has_news.then(|| Note::Cluster { tasks: self.tasks.len(), kept: self.kept.clone() })
    }

    /// Runs the tasks. With `joins`, the executors also match the keys of the two sides.
    pub fn run(mut self, joins: bool) -> Replies<'a, Digests> {
        let comparison = &self.shared.comparison;
        Box::pin(try_stream! {
            let Some(cluster) = comparison.cx.resolver.cluster() else { return };
            if self.tasks.is_empty() {
                return;
            }
            if !self.permits.is_empty() {
                for source in comparison.parts().flat_map(Part::sources).collect::<Vec<_>>() {
                    source.close_idle().await;
                }
            }
            let mut messages = cluster.run(cluster::Job { tasks: self.encode(joins)?, joins });
            let mut done = vec![None; self.tasks.len()];
            let mut received: PerSide<u64> = [0; 2];
            while let Some(bytes) = messages.try_next().await? {
                comparison.cx.run.progress.receive(bytes.len() as u64);
                match Message::decode(&bytes)? {
                    Message::Digests(role, digests) => {
                        received[role] += digests.len() as u64;
                        yield (role, Digests::Rows(digests));
                    }
                    Message::Report(Report::Totals(role, totals)) => {
                        received[role] += totals.iter().map(|(_, total)| total.rows).sum::<u64>();
                        yield (role, Digests::Matched(totals));
                    }
                    Message::Report(Report::Done { task, rows }) => {
                        let open = done.get_mut(task).filter(|rows| rows.is_none());
                        *open.ok_or_else(miscounted)? = Some(rows);
                    }
                    Message::Report(Report::Failed { role, error }) => Err(match role {
                        Some(role) => comparison.sides[role].in_read_error(error),
                        None => error,
                    })?,
                }
            }
            self.account_for(&done, received)?;
        })
    }

    fn encode(&mut self, joins: bool) -> Result<Vec<Vec<u8>>> {
        let joins = if joins { JOINS_FOR_EACH_TASK * self.tasks.len() as u32 } else { 1 };
        let encode = |(task, _): &mut (Task, bool)| {
            task.joins = joins;
            serde_json::to_vec(task).map_err(|cause| error!(Internal, "{cause}"))
        };
        self.tasks.iter_mut().map(encode).collect()
    }

    /// Every task must have ended, and the rows that they found must be those that came here.
    fn account_for(&self, done: &[Option<u64>], received: PerSide<u64>) -> Result<()> {
        let mut found = [0; 2];
        for ((task, reads_values), rows) in self.tasks.iter().zip(done) {
            let rows = rows.ok_or_else(miscounted)?;
            found[task.role] += rows;
            if *reads_values {
                self.shared.count_values_read(rows);
            }
        }
        if found == received { Ok(()) } else { Err(miscounted()) }
    }
}

fn parquet_inputs(fields: &Fields, part: &Part) -> Option<Vec<Input>> {
    let local = part.local().filter(|local| local.is_unfiltered() && part.window.is_none())?;
    let columns = fields.iter().map(|field| part.stored(field.columns[part.role]));
    let columns = columns.collect::<Option<Vec<_>>>()?;
    let identity = part.files()?.parquet_identity(&columns)?;
    let files = match (local.file(), part.table(), part.sources().first()) {
        (None, Some(table), Some(source)) => Files::Table {
            source: source.name().into(),
            schema: table.entry.schema.clone(),
            name: table.entry.name.clone(),
        },
        // The label has the secrets of a URL taken out.
        _ if part.label.contains("***") => return None,
        _ if part.label.contains("://") || part.label.starts_with("${") => {
            Files::Path(part.label.clone())
        }
        _ => Files::Path(std::path::absolute(&part.label).ok()?.to_str()?.into()),
    };
    let shares = (part.estimated_rows()? / ROWS_OF_A_SHARE).clamp(MIN_SHARES, MAX_SHARES) as usize;
    let input = |share| Input::Parquet {
        files: files.clone(),
        identity: identity.clone(),
        columns: columns.clone(),
        share: (share, shares),
    };
    Some((0..shares).map(input).collect())
}

fn miscounted() -> Error {
    error!(Internal, "the cluster lost or repeated a part of the answer")
}
