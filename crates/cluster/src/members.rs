//! The processes of a cluster.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::error::BallistaError;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use concord_error::{Error, Result, error};
use concord_federation::cluster::Worker;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use tracing::info;

use crate::cancel::CancellingEngine;
use crate::plan::Codec;
use crate::{Ballista, MAX_MESSAGE_BYTES};

const HEARTBEAT_SECONDS: u64 = 1;

pub struct Scheduler {
    pub listen: SocketAddr,
    /// By which the executors reach it.
    pub host: String,
    pub executor_timeout: Duration,
}

pub struct Executor {
    pub scheduler: Ballista,
    pub listen: SocketAddr,
    pub task_port: u16,
    /// By which the others reach it.
    pub host: String,
    pub tasks: Option<NonZeroUsize>,
}

impl Scheduler {
    /// Ends only if it fails.
    pub async fn run(self) -> Result<()> {
        let listener = bind(self.listen).await?;
        let (address, timeout) = (listener.local_addr()?, self.executor_timeout.as_secs());
        let timeout = timeout.max(3 * HEARTBEAT_SECONDS);
        let config = SchedulerConfig {
            external_host: self.host,
            bind_host: host_of(address),
            bind_port: address.port(),
            executor_timeout_seconds: timeout,
            expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
            no_executors_grace_period_seconds: timeout,
            grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
            grpc_client_max_message_size: MAX_MESSAGE_BYTES,
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        };
        let state = BallistaCluster::new_from_config(&config).await.map_err(failure)?;
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(state, config.into());
        let scheduler = scheduler.await.map_err(failure)?;
        info!(%address, "listening");
        start_grpc_service_with_listener(listener, scheduler).await.map_err(failure)
    }
}

impl Executor {
    /// Waits for the scheduler, and works until SIGTERM or Ctrl-C.
    pub async fn run(self, worker: Arc<dyn Worker>) -> Result<()> {
        // Ballista would report a port that is taken only in its log.
        drop((bind(self.listen).await?, bind((self.listen.ip(), self.task_port).into()).await?));
        let scratch = tempfile::Builder::new().prefix("concord-executor-").tempdir()?;
        let Ballista { host, port, .. } = self.scheduler;
        info!(address = %self.listen, scheduler = format!("{host}:{port}"), "starting");
        let config = ExecutorProcessConfig {
            bind_host: host_of(self.listen),
            external_host: Some(self.host),
            port: self.listen.port(),
            grpc_port: self.task_port,
            scheduler_host: host,
            scheduler_port: port,
            scheduler_connect_timeout_seconds: u16::MAX,
            vcores: self.tasks.map_or(0, NonZeroUsize::get),
            work_dir: scratch.path().to_str().map(Into::into),
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            grpc_max_decoding_message_size: MAX_MESSAGE_BYTES,
            grpc_max_encoding_message_size: MAX_MESSAGE_BYTES,
            override_physical_codec: Some(Arc::new(Codec::of_executor(worker))),
            override_execution_engine: Some(Arc::new(CancellingEngine)),
            ..ExecutorProcessConfig::default()
        };
        start_executor_process(Arc::new(config)).await.map_err(failure)
    }
}

/// As it stands before the port in a URL.
pub fn host_of(address: SocketAddr) -> String {
    if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() }
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.map_err(|cause| error!(Io, "cannot listen on {address}: {cause}"))
}

fn failure(cause: BallistaError) -> Error {
    error!(Connection, "{cause}")
}
