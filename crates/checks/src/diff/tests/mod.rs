//! The content algorithm on tables in memory.

mod examples;
mod memory;
mod properties;

use std::sync::Arc;
use std::time::Duration;

use concord_canon::{ColumnType, Kind, Layout, Policy, Rule, SideType, Zone};
use concord_error::Result;
use concord_federation::{RunContext, TableProgress};
use concord_report::Difference;

use self::memory::{AMOUNT, ID, Memory, NAME, Row, Tables};
use super::{AcceptList, Diff, Plan, Sizing, Want};
use crate::bind::{Field, Fields};
use crate::read::{Buckets, FieldSet, HashMethod, Intervals, KeyCoverage, KeyRange, Scheme};

/// How two tables are compared.
#[derive(Debug, Clone)]
struct Setup {
    key: Vec<usize>,
    groups: Vec<usize>,
    /// Of `name`.
    ignore_case: bool,
    /// See [`Memory::hashes_case`].
    hashes_case: bool,
    /// Of `amount`.
    tolerance: Option<i64>,
    method: HashMethod,
    buckets: Option<u64>,
    /// Where the key starts with `id`: the cuts of intervals, in place of ranges.
    cuts: Option<Vec<i128>>,
    ranges: u64,
    want: Want,
    may_read_values: bool,
    has_window: bool,
    rechecks: bool,
    audit_rows: Option<u64>,
    memory_limit_bytes: usize,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            key: vec![ID],
            groups: Vec::new(),
            ignore_case: false,
            hashes_case: false,
            tolerance: None,
            method: HashMethod::Portable,
            buckets: Some(8),
            cuts: None,
            ranges: 1,
            want: Want::Rows(usize::MAX),
            may_read_values: true,
            has_window: false,
            rechecks: false,
            audit_rows: None,
            memory_limit_bytes: 32 << 20,
        }
    }
}

impl Setup {
    fn memory(&self, tables: Tables) -> Memory {
        let field = |at, name, kind, policy: Policy| {
            let ty = ColumnType::new(kind, "");
            Field::at(
                at,
                name,
                Rule::new([SideType { ty: &ty, zone: Zone::UTC }; 2], &policy).unwrap(),
            )
        };
        let tolerance = self.tolerance.map(|most| most.to_string());
        let all = vec![
            field(ID, "id", Kind::BIGINT, Policy::default()),
            field(
                NAME,
                "name",
                Kind::TEXT,
                Policy { ignore_case: Some(self.ignore_case), ..Policy::default() },
            ),
            field(AMOUNT, "amount", Kind::BIGINT, Policy { tolerance, ..Policy::default() }),
        ];
        let fields = Arc::new(Fields::new(all, self.key.clone(), self.groups.clone()));
        Memory { hashes_case: self.hashes_case, ..Memory::new(&fields, tables) }
    }

    /// Reads every range, and leaves the differences to be taken.
    async fn read(&self, memory: &mut Memory) -> Result<Diff> {
        let fields = Arc::clone(&memory.fields);
        let is_exact = [true, !(self.ignore_case && self.hashes_case), true];
        let set = |fields: Vec<usize>| FieldSet { layout: Layout::flat(fields.len()), fields };
        let mut scheme = Scheme::new(&fields, &is_exact, set, self.method, self.may_read_values);
        let sizing = Sizing {
            buckets: self.buckets,
            range_rows: None,
            estimated_rows: Some(100),
            may_read_keys: self.may_read_values,
        };
        scheme.buckets = sizing.choose(memory, &fields, &scheme).await?.buckets;
        if let (Some(cuts), Some(ranges)) = (&self.cuts, scheme.buckets.ranges()) {
            let cuts = cuts.iter().map(|cut| vec![*cut]).collect();
            let by_digest = scheme.exact_key.fields.len() > 1;
            let intervals = Intervals::new(vec![ranges.column()], cuts, 12, by_digest);
            scheme.buckets = Buckets::Intervals(intervals);
        }
        let pieces = if scheme.key_coverage == KeyCoverage::None { 1 } else { self.ranges };
        let ranges = KeyRange::ALL.split(&scheme.buckets, pieces);
        let mut diff = Diff::new(Plan {
            fields,
            scheme: Arc::new(scheme),
            want: self.want,
            needs_first_rows: false,
            may_read_values: self.may_read_values,
            has_window: self.has_window,
            recheck: self.rechecks.then_some(Duration::ZERO),
            audit_rows: self.audit_rows,
            memory: concord_memory::MemoryBudget::with_limit(self.memory_limit_bytes),
            run: Arc::new(RunContext::new(false)),
            progress: Arc::new(TableProgress::new(String::new())),
        });
        for range in ranges {
            let mut found = diff.for_range(range);
            found.compare_range(memory, range).await?;
            diff.absorb(found).await?;
        }
        if diff.is_recheck_due(true) {
            let mut found = diff.for_range(KeyRange::ALL);
            found.compare_late_keys(memory, diff.take_late_keys()).await?;
            diff.absorb(found).await?;
        }
        diff.finish_ranges()?;
        Ok(diff)
    }

    /// The finished check, and its rows of `reconcile_diff`.
    async fn run(
        &self,
        memory: &mut Memory,
        accept_list: Option<AcceptList>,
    ) -> Result<(Diff, Vec<Difference>)> {
        let mut diff = self.read(memory).await?;
        diff.accept_list = accept_list;
        let mut listed = Vec::new();
        while let Some(difference) = diff.next().await? {
            listed.extend(difference.describe(&memory.fields).entries(&memory.fields));
        }
        Ok((diff, listed))
    }

    async fn compare(&self, tables: Tables) -> (Diff, Vec<Difference>) {
        self.run(&mut self.memory(tables), None).await.unwrap()
    }
}

fn row(id: i64, name: &str, amount: i64) -> Row {
    Row { id: Some(id), name: Some(name.into()), amount, in_window: true }
}

/// `missing`, `extra` and `changed`.
fn counts(diff: &Diff) -> [u64; 3] {
    let total = diff.total();
    [total.missing, total.extra, total.changed]
}
