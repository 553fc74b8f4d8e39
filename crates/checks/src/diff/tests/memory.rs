//! Two small tables in memory, as a [`Snapshot`] and a [`Reader`].

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use concord_canon::{PerSide, Reading, Role};
use concord_error::{Error, Result};
use futures::StreamExt;
use futures::future::BoxFuture;

use crate::bind::Fields;
use crate::read::*;
use crate::side::cells_of;

pub const ID: usize = 0;
pub const NAME: usize = 1;
pub const AMOUNT: usize = 2;

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub id: Option<i64>,
    pub name: Option<String>,
    pub amount: i64,
    pub in_window: bool,
}

pub type Tables = PerSide<Vec<Row>>;

pub struct Memory {
    pub fields: Arc<Fields>,
    pub groups: Arc<Groups>,
    /// The first is what is read now. Each renewal moves on to the next, if there is one.
    pub states: Vec<Tables>,
    /// Hashes text as it is written, whatever the rule, as a source that cannot fold case does.
    pub hashes_case: bool,
    /// What is read for digests and values, where that is not what was scanned.
    pub after_scan: Option<Tables>,
    /// What the hashes see, where that is not what the raw values are.
    pub as_hashed: Option<Tables>,
    pub is_steady: bool,
    /// How many rows have been read by their values.
    pub values_read: Arc<AtomicUsize>,
    /// How many digests of rows have been read.
    pub digests_read: AtomicUsize,
}

impl Memory {
    pub fn new(fields: &Arc<Fields>, tables: Tables) -> Self {
        Self {
            fields: Arc::clone(fields),
            groups: Arc::new(Groups::new(fields, &Default::default())),
            states: vec![tables],
            hashes_case: false,
            after_scan: None,
            as_hashed: None,
            is_steady: true,
            values_read: Arc::default(),
            digests_read: AtomicUsize::new(0),
        }
    }

    fn readings(&self, role: Role) -> Vec<Reading> {
        self.fields.iter().map(|field| field.rule.readings[role].clone()).collect()
    }

    fn scanned(&self) -> &Tables {
        self.as_hashed.as_ref().unwrap_or(&self.states[0])
    }

    /// Answers for each side in batches of a few rows, each with the digests of all its rows.
    fn reply<T: Send + 'static>(
        &self,
        tables: &Tables,
        scheme: &Scheme,
        reach: Reach,
        answer: impl Fn(Role, RecordBatch, Vec<RowDigest>) -> T,
    ) -> Replies<'static, T> {
        let mut replies = Vec::new();
        for role in Role::BOTH {
            let mut readings = self.readings(role);
            readings[NAME].fold_case &= !self.hashes_case;
            let pass = LocalPass {
                role,
                fields: Arc::clone(&self.fields),
                groups: Arc::clone(&self.groups),
                hasher: RowHasher::new(scheme, readings),
                selection: Arc::new(Selection::new(Rows::Range(KeyRange::ALL))),
            };
            let rows =
                tables[role].iter().filter(|row| row.in_window || reach == Reach::WholeTable);
            for rows in rows.collect::<Vec<_>>().chunks(7) {
                let batch = batch_of(rows);
                let digests = pass.digests(batch.clone()).unwrap();
                replies.push(Ok((role, answer(role, batch, digests))));
            }
        }
        futures::stream::iter(replies).boxed()
    }
}

fn batch_of(rows: &[&Row]) -> RecordBatch {
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.id)))),
        ("name", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.name.as_ref())))),
        ("amount", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.amount)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

impl Reader for Memory {
    fn key_extent(&self, field: usize) -> Replies<'_, KeyExtent> {
        let extent = |role: Role| {
            let batch = batch_of(&self.scanned()[role].iter().collect::<Vec<_>>());
            let keys = &cells_of(&batch).unwrap()[field];
            let mut survey = KeySurvey::default();
            (0..batch.num_rows())
                .for_each(|row| survey.add(keys.cell(row), &self.readings(role)[field]));
            Ok((role, survey.finish()))
        };
        futures::stream::iter(Role::BOTH.map(extent)).boxed()
    }

    /// It sends the buckets outside the range too, as a reader may.
    fn totals(&self, scheme: &Arc<Scheme>, _: KeyRange) -> Replies<'_, Vec<(BucketId, Total)>> {
        self.reply(self.scanned(), scheme, Reach::Window, |_, _, digests| {
            digests.iter().map(RowDigest::total).collect()
        })
    }

    fn digests(&self, scheme: &Arc<Scheme>, selection: &Arc<Selection>) -> Replies<'_, Digests> {
        let tables = self.after_scan.as_ref().unwrap_or(self.scanned());
        self.reply(tables, scheme, selection.reach, |_, _, mut digests| {
            digests.retain(|digest| selection.includes(digest));
            self.digests_read.fetch_add(digests.len(), Ordering::Relaxed);
            Digests::Rows(digests)
        })
    }

    fn values(
        &self,
        scheme: &Arc<Scheme>,
        selection: &Arc<Selection>,
        wanted: Wanted,
    ) -> Replies<'_, Vec<Vec<u8>>> {
        let tables = self.after_scan.as_ref().unwrap_or(self.scanned());
        self.reply(tables, scheme, selection.reach, |role, batch, mut digests| {
            let columns =
                cells_of(&keep_selected(selection, batch, &mut digests).unwrap()).unwrap();
            let is_wanted = |at| wanted.fields(&self.fields, scheme).contains(&at);
            let columns: Vec<_> =
                (0..).zip(&columns).map(|(at, cells)| is_wanted(at).then_some(cells)).collect();
            self.values_read.fetch_add(digests.len(), Ordering::Relaxed);
            records(role, &self.fields, &self.readings(role), &columns, &digests)
        })
    }

    fn statistics<'a>(&'a self, _: &'a [Statistic]) -> Replies<'a, Measurement> {
        panic!("the content algorithm asked for statistics")
    }
}

impl KeySurveyor for Memory {
    fn key_reader(&self) -> &dyn Reader {
        self
    }

    fn orders_uuids(&self, _: usize) -> bool {
        false
    }

    fn is_indexed(&self, _: usize) -> bool {
        false
    }

    fn crowding<'a>(&'a self, _: &'a Ranges) -> BoxFuture<'a, Result<Option<Crowding>>> {
        Box::pin(async { Ok(None) })
    }

    fn cuts<'a>(&'a self, _: &'a [KeyColumn], _: u64) -> BoxFuture<'a, Result<Vec<Vec<i128>>>> {
        Box::pin(async { Ok(Vec::new()) })
    }
}

impl Snapshot for Memory {
    fn reader(&self) -> &dyn Reader {
        self
    }

    fn raw_reader(&self) -> Box<dyn Reader + '_> {
        let raw = Self::new(&self.fields, self.states[0].clone());
        Box::new(Self { groups: Arc::clone(&self.groups), ..raw })
    }

    fn is_steady(&self, _: Role) -> bool {
        self.is_steady
    }

    fn renew(&mut self, _: Duration) -> BoxFuture<'_, Result<()>> {
        if self.states.len() > 1 {
            self.states.remove(0);
        }
        Box::pin(async { Ok(()) })
    }

    fn in_error(&self, role: Role, error: Error) -> Error {
        error.within(role)
    }
}
