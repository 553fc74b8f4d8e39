//! What a check asks of a cluster, and what the cluster's executors run. Both deal in bytes, so that
//! neither knows the other.

use std::fmt::Debug;

use concord_error::Result;
use futures::future::BoxFuture;
use futures::stream::BoxStream;

pub type Messages = BoxStream<'static, Result<Vec<u8>>>;

#[derive(Debug, Clone)]
pub struct Job {
    /// Each is safe to repeat, and holds no secret.
    pub tasks: Vec<Vec<u8>>,
    /// Among how many calls of [`Worker::join`] the tasks' messages are dealt out, if among any.
    pub joins: usize,
}

pub trait Cluster: Debug + Send + Sync {
    /// The messages of one whole run of the job, in any order. Dropping the stream cancels it.
    fn run(&self, job: Job) -> Messages;

    /// Waits, but not for long, until the cancels have reached the cluster.
    fn settle(&self) -> BoxFuture<'_, ()>;
}

/// A failure is a message too: an error of the cluster itself means that the task is tried again.
pub trait Worker: Debug + Send + Sync {
    /// The messages of a task, each with a number. All that have one number meet in one join.
    fn read(&self, task: &[u8]) -> BoxStream<'static, (u32, Vec<u8>)>;

    fn join(&self, messages: Messages) -> Messages;
}
