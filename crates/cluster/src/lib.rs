//! Jobs on a Ballista cluster: the client that sends them, the scheduler, and the executors.
//!
//! A job is a list of tasks as bytes. It becomes a plan of one stage that reads, or of two where the
//! second joins. What the bytes mean is the business of the [`Worker`].
//!
//! [`Worker`]: concord_federation::cluster::Worker

mod cancel;
mod client;
mod members;
mod plan;

pub use client::Ballista;
pub use members::{Executor, Scheduler, host_of};

/// The largest plan or message. A drill's tasks list its buckets.
const MAX_MESSAGE_BYTES: u32 = 1 << 30;
