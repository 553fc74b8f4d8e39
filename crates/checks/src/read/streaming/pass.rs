//! Turns batches of values into the digests, or the records, of the selected rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use concord_canon::Role;
use concord_error::Result;

use crate::bind::Fields;
use crate::read::batches::{keep_selected, records};
use crate::read::hasher::RowHasher;
use crate::read::{Groups, ListedBy, RowDigest, Selection, Wanted};
use crate::side::cells_of;

/// One pass over one part's values. Each batch has a column for each field.
pub struct LocalPass {
    pub role: Role,
    pub fields: Arc<Fields>,
    pub groups: Arc<Groups>,
    pub hasher: RowHasher,
    pub selection: Arc<Selection>,
}

impl LocalPass {
    pub fn digests(&self, batch: RecordBatch) -> Result<Vec<RowDigest>> {
        let (batch, mut digests) = self.selected(batch)?;
        let columns = cells_of(&batch)?;
        self.hasher.hash_rows(&|field| &columns[field], &mut digests);
        Ok(digests)
    }

    pub fn records(&self, batch: RecordBatch, wanted: Wanted) -> Result<Vec<Vec<u8>>> {
        let (batch, digests) = self.selected(batch)?;
        let columns = cells_of(&batch)?;
        let wanted = wanted.fields(&self.fields, &self.hasher.scheme);
        let is_wanted = |field| wanted.contains(&field);
        let columns: Vec<_> =
            columns.iter().enumerate().map(|(at, cells)| is_wanted(at).then_some(cells)).collect();
        Ok(records(self.role, &self.fields, &self.hasher.readings, &columns, &digests))
    }

    /// The selected rows of a batch, with as much of their digests as it took to find them.
    fn selected(&self, batch: RecordBatch) -> Result<(RecordBatch, Vec<RowDigest>)> {
        let columns = cells_of(&batch)?;
        let mut digests = self.hasher.hash_keys(&|field| &columns[field], batch.num_rows());
        if !self.fields.groups.is_empty() {
            for (row, digest) in digests.iter_mut().enumerate() {
                digest.group = self.groups.number(self.role, |at| {
                    let field = self.fields.groups[at];
                    columns[field].value(row, &self.hasher.readings[field].ty)
                })?;
            }
            self.groups.add_buckets(digests.iter().map(RowDigest::bucket_id))?;
        }
        if self.selection.rows.listed_by() == Some(ListedBy::RowDigest) {
            self.hasher.hash_rows(&|field| &columns[field], &mut digests);
        }
        Ok((keep_selected(&self.selection, batch, &mut digests)?, digests))
    }
}
