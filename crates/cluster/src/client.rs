//! Sends a job to the scheduler, waits for it, and fetches its messages.
//!
//! Ballista's own client does not cancel a job when it is dropped, and gives rows before it has
//! fetched all, so that a lost executor would end the check.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::time::Duration;

use async_stream::try_stream;
use ballista_core::client::BallistaClient;
use ballista_core::config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, ExecuteQueryParams, GetJobStatusParams, KeyValuePair, PartitionLocation,
    execute_query_result, job_status,
};
use concord_error::{Error, ErrorKind, Result, error};
use concord_federation::cluster::{Cluster, Job, Messages};
use concord_federation::from_datafusion;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use tokio_util::task::TaskTracker;
use tonic::transport::{Channel, Endpoint};

use crate::MAX_MESSAGE_BYTES;
use crate::plan::{Codec, messages, plan};

const DEFAULT_PORT: u16 = 50_050;
const CALL_LIMIT: Duration = Duration::from_secs(30);
const CANCEL_LIMIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(25);
/// A job is run again when an executor is lost after it has done its part.
const MAX_RUNS: usize = 3;

/// A cluster, by the address of its scheduler.
#[derive(Debug, Clone)]
pub struct Ballista {
    pub(crate) host: String,
    pub(crate) port: u16,
    /// The cancels that are on their way.
    cancels: TaskTracker,
}

/// A job that the scheduler has taken. Dropping it before its end cancels it.
struct Submitted {
    scheduler: SchedulerGrpcClient<Channel>,
    id: String,
    is_over: bool,
    cancels: TaskTracker,
}

impl Cluster for Ballista {
    fn run(&self, job: Job) -> Messages {
        let cluster = self.clone();
        Box::pin(try_stream! {
            let place = format!("cluster {}:{}", cluster.host, cluster.port);
            let (file, lengths) = cluster.finish(&job).await.map_err(|error| error.within(place))?;
            let mut file = BufReader::new(file);
            for length in lengths {
                tokio::task::consume_budget().await;
                let mut message = vec![0; length];
                file.read_exact(&mut message)?;
                yield message;
            }
        })
    }

    fn settle(&self) -> BoxFuture<'_, ()> {
        self.cancels.close();
        Box::pin(async { drop(tokio::time::timeout(CANCEL_LIMIT, self.cancels.wait()).await) })
    }
}

impl Ballista {
    /// Takes `df://host:port`, `http://host:port` or `host:port`.
    pub fn at(url: &str) -> Result<Self> {
        let whole = if url.contains("://") { url.to_owned() } else { format!("df://{url}") };
        let parsed = url::Url::parse(&whole).ok().filter(|url| {
            ["df", "http"].contains(&url.scheme())
                && url.username().is_empty()
                && url.path().len() < 2
        });
        let address = |url: url::Url| {
            Some(Self {
                host: url.host_str()?.into(),
                port: url.port().unwrap_or(DEFAULT_PORT),
                cancels: TaskTracker::new(),
            })
        };
        parsed.and_then(address).ok_or_else(|| {
            error!(
                InvalidArgument,
                "--cluster must be the scheduler's address, as in df://host:50050"
            )
        })
    }

    /// The messages of one whole run, end to end in a file, and their lengths.
    async fn finish(&self, job: &Job) -> Result<(File, Vec<usize>)> {
        let mut runs = 1;
        loop {
            let outputs = self.submit(job).await?.wait().await?;
            match fetch(outputs).await {
                Err(error) if error.kind == ErrorKind::Connection && runs < MAX_RUNS => runs += 1,
                outcome => return outcome,
            }
        }
    }

    async fn submit(&self, job: &Job) -> Result<Submitted> {
        let mut bytes = Vec::new();
        plan(job)
            .and_then(|plan| PhysicalPlanNode::try_from_physical_plan(plan, &Codec::default()))
            .and_then(|node| node.try_encode(&mut bytes))
            .map_err(from_datafusion)?;
        // One task to a partition, so that they spread over the executors.
        let key = BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK.into();
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(bytes)),
            settings: vec![KeyValuePair { key, value: Some("1".into()) }],
            session_id: uuid::Uuid::new_v4().to_string(),
            operation_id: uuid::Uuid::new_v4().to_string(),
        });
        ballista_core::version::insert_version_header(request.metadata_mut());

        let endpoint = Endpoint::new(format!("http://{}:{}", self.host, self.port));
        let endpoint =
            endpoint.map_err(unreachable)?.connect_timeout(CALL_LIMIT).timeout(CALL_LIMIT);
        let mut scheduler =
            SchedulerGrpcClient::new(endpoint.connect().await.map_err(unreachable)?)
                .max_decoding_message_size(MAX_MESSAGE_BYTES as usize);
        match scheduler.execute_query(request).await.map_err(unreachable)?.into_inner().result {
            Some(execute_query_result::Result::Success(taken)) => Ok(Submitted {
                scheduler,
                id: taken.job_id,
                is_over: false,
                cancels: self.cancels.clone(),
            }),
            refusal => Err(error!(Source, "the scheduler refused the job: {refusal:?}")),
        }
    }
}

impl Submitted {
    async fn wait(mut self) -> Result<Vec<PartitionLocation>> {
        loop {
            tokio::time::sleep(POLL).await;
            let asked = GetJobStatusParams { job_id: self.id.clone() };
            let answer = self.scheduler.get_job_status(asked).await.map_err(unreachable)?;
            let outcome = match answer.into_inner().status.and_then(|job| job.status) {
                Some(job_status::Status::Successful(job)) => Ok(job.partition_location),
                Some(job_status::Status::Failed(job)) => {
                    Err(error!(Source, "the job failed: {}", job.error))
                }
                Some(_) => continue,
                None => Err(error!(Connection, "the scheduler has lost the job")),
            };
            self.is_over = true;
            return outcome;
        }
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        let (mut scheduler, job_id) = (self.scheduler.clone(), self.id.clone());
        if let (false, Ok(runtime)) = (self.is_over, tokio::runtime::Handle::try_current()) {
            let cancel =
                async move { drop(scheduler.cancel_job(CancelJobParams { job_id }).await) };
            self.cancels.spawn_on(cancel, &runtime);
        }
    }
}

async fn fetch(outputs: Vec<PartitionLocation>) -> Result<(File, Vec<usize>)> {
    let lost = |cause: &dyn Display| error!(Connection, "an executor's results are lost: {cause}");
    let (mut file, mut lengths) = (BufWriter::new(tempfile::tempfile()?), Vec::new());
    for output in outputs {
        let layout = output.layout();
        let (Some(executor), Some(partition)) = (output.executor_meta, output.partition_id) else {
            return Err(lost(&"the scheduler does not say where they are"));
        };
        let (port, most) = (executor.port as u16, MAX_MESSAGE_BYTES as usize);
        let client = BallistaClient::try_new(&executor.host, port, most, false, None, 1, 100, 0, 0);
        let mut client = client.await.map_err(|cause| lost(&cause))?;
        let partition = partition.into();
        let batches =
            client.fetch_partition(&executor.id, &partition, output.file_id, layout, true);
        let mut messages = messages(batches.await.map_err(|cause| lost(&cause))?);
        while let Some(message) = messages.try_next().await.map_err(|cause| lost(&cause))? {
            file.write_all(&message)?;
            lengths.push(message.len());
        }
    }
    let mut file = file.into_inner().map_err(std::io::Error::from)?;
    file.rewind()?;
    Ok((file, lengths))
}

fn unreachable(cause: impl std::error::Error + 'static) -> Error {
    let causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |own| own.source());
    error!(Connection, "cannot reach the scheduler: {}", causes.last().unwrap_or(&cause))
}
