//! What an executor does: it reads and hashes a share of a part, or joins the digests of some buckets.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_stream::try_stream;
use concord_canon::{Role, md5_hex};
use concord_connectors::{Batches, TableEntry};
use concord_error::{Error, Result, error};
use concord_federation::cluster::{Messages, Worker};
use concord_federation::{Lease, Source, Sources, Statement};
use datafusion::execution::SessionState;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::join::join;
use super::message::{DIGESTS_IN_A_MESSAGE, Message, Report, other_version};
use super::task::{Files, Input, Output, Task, TaskSnapshot, VERSION};
use crate::read::pushdown::reply;
use crate::read::{RowDigest, Totals};
use crate::side::{Projection, cells_of};

/// How many digests a task gathers for all its joins together, since each message has its cost.
const MAX_GATHERED_DIGESTS: usize = 1 << 17;

/// Runs the tasks of content checks on the sources that this process knows.
#[derive(Debug, Clone)]
pub struct CheckWorker {
    pub sources: Arc<Sources>,
    /// On which the filters and mappings of files are planned.
    pub state: Arc<SessionState>,
}

/// The rows of a task, and for files what is yet to be made of them.
type Opened = (Batches<'static>, Option<Arc<Projection>>);

impl Worker for CheckWorker {
    fn read(&self, task: &[u8]) -> BoxStream<'static, (u32, Vec<u8>)> {
        let task = serde_json::from_slice::<Task>(task).ok().filter(|task| task.version == VERSION);
        let role = task.as_ref().map(|task| task.role);
        let messages = match task {
            Some(task) => self.clone().run(Arc::new(task)),
            None => futures::stream::iter([Err(other_version())]).boxed(),
        };
        let encode = move |sent: Result<_>| {
            let (join, message) = sent.unwrap_or_else(|error| (0, failed(role, error)));
            (join, Message::encode(&message))
        };
        messages.map(encode).boxed()
    }

    fn join(&self, messages: Messages) -> Messages {
        join(messages, self.sources.engines.memory.clone())
    }
}

fn failed(role: Option<Role>, error: Error) -> Message {
    Message::Report(Report::Failed { role, error: error.within("on an executor") })
}

impl CheckWorker {
    /// The messages of a task, each with the number of the join that it goes to.
    fn run(self, task: Arc<Task>) -> BoxStream<'static, Result<(u32, Message)>> {
        Box::pin(try_stream! {
            let opened = self.open(&task.input).await;
            if let Err(error) = &opened
                && !matches!(task.input, Input::Query { snapshot: TaskSnapshot::Shared(_), .. })
            {
                let reason = error.message.clone();
                yield (0, Message::Report(Report::Unreadable { task: task.number, reason }));
                return;
            }
            let (mut batches, projection) = opened?;
            let mut totals = Totals::default();
            let mut gathered = vec![Vec::new(); task.joins.max(1) as usize];
            let full = (MAX_GATHERED_DIGESTS / gathered.len()).min(DIGESTS_IN_A_MESSAGE);
            let mut rows = 0;
            while let Some(batch) = batches.try_next().await? {
                if task.reply.is_some() && matches!(task.output, Output::Totals) {
                    let found = reply::totals(&cells_of(&batch)?, batch.num_rows())?;
                    totals.extend(found.ok_or_else(reply::failed_to_hash)?);
                    continue;
                }
                let digests = digests_of(Arc::clone(&task), projection.clone(), batch).await?;
                let Output::Digests(wanted) = &task.output else {
                    totals.extend(digests.iter().map(RowDigest::total));
                    continue;
                };
                for digest in digests {
                    if wanted.as_ref().is_some_and(|wanted| !wanted.contains(digest.bucket)) {
                        continue;
                    }
                    rows += 1;
                    let join = task.join_for(&digest);
                    let waiting = &mut gathered[join as usize];
                    waiting.push(digest);
                    if waiting.len() >= full {
                        let digests = std::mem::replace(waiting, Vec::with_capacity(full));
                        yield (join, Message::Digests(task.role, digests));
                    }
                }
            }
            for (join, digests) in (0..).zip(gathered).filter(|(_, digests)| !digests.is_empty()) {
                yield (join, Message::Digests(task.role, digests));
            }
            rows += totals.iter().map(|(_, total)| total.rows).sum::<u64>();
            for message in Message::from_totals(task.role, totals.iter()) {
                yield (0, message);
            }
            yield (0, Message::Report(Report::Done { task: task.number, rows }));
        })
    }

    fn source(&self, name: &str) -> Result<Arc<Source>> {
        self.sources.get(name).ok_or_else(|| {
            error!(UndefinedObject, "source \"{name}\" does not exist")
                .with_hint("Create it in the --init script of every executor.")
        })
    }

    async fn open(&self, input: &Input) -> Result<Opened> {
        match input.clone() {
            Input::Query { source, snapshot, statement } => {
                let source = self.source(&source)?;
                let lease = match snapshot {
                    TaskSnapshot::Shared(token) => Lease::join(&source, &token).await?,
                    TaskSnapshot::New { server } => on_server(&source, &server).await?,
                };
                Ok((query(lease, statement), None))
            }
            Input::Files { files, share, projection } => {
                let projection = projection.compile(&self.state)?;
                let filters = projection.filters();
                let batches = match files {
                    Files::Path(path) => {
                        share.scan_path(&self.sources.engines, &path, filters).await?
                    }
                    Files::Table { source, schema, name } => {
                        let entry = TableEntry { schema, name, is_view: false };
                        self.source(&source)?.scan_share(&entry, share, filters).await?
                    }
                };
                Ok((batches, Some(Arc::new(projection))))
            }
        }
    }
}

/// A new snapshot, if the source is the server that the coordinator reads.
async fn on_server(source: &Arc<Source>, server: &str) -> Result<Lease> {
    let mut lease = Lease::on_new_snapshot(source).await?;
    let found = lease.call(|connection| connection.instance()).await?;
    if found.map(md5_hex).as_deref() == Some(server) {
        return Ok(lease);
    }
    lease.close().await;
    Err(error!(DataChanged, "source \"{}\" is another server, database or login", source.name()))
}

fn query(mut lease: Lease, statement: Statement) -> Batches<'static> {
    Box::pin(try_stream! {
        let mut batches = lease.run(&statement);
        while let Some(batch) = batches.try_next().await? {
            yield batch;
        }
        drop(batches);
        // The coordinator gives the permit to someone else when the job ends.
        lease.close().await;
    })
}

async fn digests_of(
    task: Arc<Task>,
    projection: Option<Arc<Projection>>,
    mut batch: RecordBatch,
) -> Result<Vec<RowDigest>> {
    let work = move || {
        if let Some(projection) = projection {
            batch = projection.apply(batch)?;
        }
        let (columns, rows) = (cells_of(&batch)?, batch.num_rows());
        if let Some(reply) = task.reply {
            return reply.digests(&columns, rows);
        }
        let mut digests = task.hasher.hash_keys(&|field| &columns[field], rows);
        task.hasher.hash_rows(&|field| &columns[field], &mut digests);
        Ok(digests)
    };
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|cause| error!(Internal, "hashing failed: {cause}"))?
}
