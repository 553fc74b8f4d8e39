//! Cuts a table of text files into shares that other machines can read.
//!
//! A share holds all that the first pass found out about its file, so whoever reads it reads only
//! its own bytes.

use concord_connectors::Batches;
use concord_error::{Result, error};
use serde::{Deserialize, Serialize};

use super::{BATCHES_IN_FLIGHT, FileTable, in_batches};
use crate::Member;
use crate::store::Object;
use crate::text::{Grammar, Projection, Segment, Stretch};

/// Some columns of a run of whole rows in one file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TextShare {
    /// The file's number among the table's, and what stands for it as it is now.
    file: usize,
    identity: String,
    rows: Segment,
    grammar: Grammar,
    projection: Projection,
}

impl FileTable {
    /// About `count` shares of these columns, which together have each row once. `None` unless all
    /// its files are uncompressed UTF-8 text, and store the columns themselves.
    pub fn text_shares(&self, columns: &[usize], count: usize) -> Option<Vec<TextShare>> {
        let bytes: u64 = self.files.parts.iter().map(|part| part.member.object.size).sum();
        let share_bytes = bytes.div_ceil(count.max(1) as u64);
        let mut shares: Vec<TextShare> = Vec::new();
        for (index, part) in self.files.parts.iter().enumerate() {
            let file = part.text().filter(|file| file.is_in(&part.member.object))?;
            if file.segments()?.is_empty() {
                continue;
            }
            let cells = columns.iter().map(|column| self.place(part, *column)?);
            let cells = cells.collect::<Option<_>>()?;
            let projection = Projection { cells, ..file.projection(&[]) };
            for segment in file.segments()? {
                match shares.last_mut() {
                    Some(last) if last.file == index && last.bytes() < share_bytes => {
                        last.rows.offsets.end = segment.offsets.end;
                    }
                    _ => shares.push(TextShare {
                        file: index,
                        identity: part.member.object.identity(),
                        rows: segment.clone(),
                        grammar: file.grammar()?.clone(),
                        projection: projection.clone(),
                    }),
                }
            }
        }
        Some(shares)
    }
}

impl TextShare {
    fn bytes(&self) -> u64 {
        self.rows.offsets.end - self.rows.offsets.start
    }

    /// Its rows, as a scan of the table gives them. `members` are the table's files as this machine
    /// finds them, and it is an error if the share's is not among them.
    pub fn scan(self, members: &[Member]) -> Result<Batches<'static>> {
        let object = find_file(members, self.file, &self.identity)?;
        let Self { rows, grammar, projection, .. } = self;
        Ok(in_batches(object.clone(), BATCHES_IN_FLIGHT, move |sink| {
            projection.run(
                None,
                |visit| grammar.read(&object, &Stretch::Segment(rows), visit),
                sink,
            )
        }))
    }
}

/// The file that a share was made of, by its number and by what stood for it then.
pub(super) fn find_file(members: &[Member], file: usize, identity: &str) -> Result<Object> {
    let object = members.get(file).map(|member| &member.object);
    let same = object.filter(|object| object.identity() == identity).cloned();
    same.ok_or_else(|| error!(DataChanged, "the files are not those that the coordinator sees"))
}
