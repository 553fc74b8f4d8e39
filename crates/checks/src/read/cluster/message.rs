//! What the executors send to one another and to the coordinator.

use std::io::{self, Seek, Write};

use concord_canon::Role;
use concord_error::{Error, Result, error};
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use crate::read::{BucketId, RowDigest, Total};
use crate::sort::{Spill, spill_failure};

/// These keep a message well within what the cluster takes.
pub const DIGESTS_IN_A_MESSAGE: usize = 16_384;
const TOTALS_IN_A_MESSAGE: usize = 16_384;
const TOTAL_BYTES: usize = 32;
/// A spool goes to a file once it is larger.
const SPOOL_MEMORY_BYTES: usize = 1 << 20;

/// A message ends with its kind and its side.
const DIGESTS: u8 = b'd';
const TOTALS: u8 = b't';
const REPORT: u8 = b'r';

#[derive(Debug)]
pub enum Message {
    Digests(Role, Vec<RowDigest>),
    /// Of rows whose digests are not sent.
    Totals(Role, Vec<(BucketId, Total)>),
    Report(Report),
}

/// The last message of a task.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// With the number of rows that it found.
    Done {
        task: usize,
        rows: u64,
    },
    /// This executor does not have what the task reads, so the coordinator is to read it.
    Unreadable {
        task: usize,
        reason: String,
    },
    Failed {
        role: Option<Role>,
        error: Error,
    },
}

/// Messages of digests, in a temporary file.
pub struct Spool {
    file: SpooledTempFile,
    messages: usize,
}

impl Message {
    pub fn from_totals(role: Role, totals: impl Iterator<Item = (BucketId, Total)>) -> Vec<Self> {
        let all: Vec<_> = totals.collect();
        all.chunks(TOTALS_IN_A_MESSAGE).map(|some| Self::Totals(role, some.to_vec())).collect()
    }

    pub fn encode(&self) -> Vec<u8> {
        let (mut bytes, ending) = match self {
            Self::Digests(role, digests) => (RowDigest::pack(digests), [DIGESTS, *role as u8]),
            Self::Totals(role, totals) => (pack_totals(totals), [TOTALS, *role as u8]),
            // If it cannot be written, it will not be read, and that is an error.
            Self::Report(report) => (serde_json::to_vec(report).unwrap_or_default(), [REPORT, 0]),
        };
        bytes.reserve_exact(ending.len());
        bytes.extend(ending);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let decoded = || {
            let (body, [kind, side]) = bytes.split_last_chunk()?;
            let role = Role::BOTH.into_iter().find(|role| *role as u8 == *side)?;
            Some(match *kind {
                DIGESTS => Self::Digests(role, RowDigest::unpack(body)?.collect()),
                TOTALS => Self::Totals(role, unpack_totals(body)?),
                REPORT => Self::Report(serde_json::from_slice(body).ok()?),
                _ => return None,
            })
        };
        decoded().ok_or_else(other_version)
    }
}

fn pack_totals(totals: &[(BucketId, Total)]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(totals.len() * TOTAL_BYTES);
    for (at, total) in totals {
        bytes.extend(at.group.to_le_bytes());
        bytes.extend(at.bucket.to_le_bytes());
        bytes.extend(total.rows.to_le_bytes());
        bytes.extend(total.sum.to_le_bytes());
    }
    bytes
}

fn unpack_totals(bytes: &[u8]) -> Option<Vec<(BucketId, Total)>> {
    let unpack = |record: &[u8]| {
        let (group, rest) = record.split_first_chunk()?;
        let (bucket, rest) = rest.split_first_chunk()?;
        let (rows, sum) = rest.split_first_chunk()?;
        let at =
            BucketId { group: u32::from_le_bytes(*group), bucket: i32::from_le_bytes(*bucket) };
        let sum = i128::from_le_bytes(sum.try_into().ok()?);
        Some((at, Total { rows: u64::from_le_bytes(*rows), sum }))
    };
    bytes.chunks(TOTAL_BYTES).map(unpack).collect()
}

impl Default for Spool {
    fn default() -> Self {
        Self { file: SpooledTempFile::new(SPOOL_MEMORY_BYTES), messages: 0 }
    }
}

impl Spool {
    /// `message` is an encoded [`Message::Digests`].
    pub fn add(&mut self, message: &[u8]) -> Result<()> {
        self.messages += 1;
        let length = message.len().to_le_bytes();
        [&length[..], message]
            .iter()
            .try_for_each(|bytes| self.file.write_all(bytes))
            .map_err(spill_failure)
    }

    pub fn read(mut self) -> Result<impl Iterator<Item = Result<(Role, Vec<RowDigest>)>>> {
        self.file.rewind().map_err(spill_failure)?;
        Ok((0..self.messages).map(move |_| {
            match Message::decode(&Vec::read(&mut self.file).map_err(spill_failure)?)? {
                Message::Digests(role, digests) => Ok((role, digests)),
                _ => Err(spill_failure(io::ErrorKind::InvalidData.into())),
            }
        }))
    }
}

pub fn other_version() -> Error {
    error!(Unsupported, "an executor does not run the same version of Concord as its coordinator")
}
