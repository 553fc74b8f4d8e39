//! Compares the rows that were read by their values, and books each in its bucket's account.

use concord_canon::{Agreement, PerSide, Role, SOURCE, TARGET};
use concord_error::Result;

use super::{AcceptList, Diff, DifferenceKind, RowDifference, unsteady};
use crate::read::BucketId;
use crate::sort::records::{ValueRow, next_pair};

impl Diff {
    /// The next difference that is confirmed on values, in the order of the keys.
    pub async fn next(&mut self) -> Result<Option<RowDifference>> {
        if let Some(example) = self.examples.pop_front() {
            return Ok(Some(example));
        }
        if let Some(difference) = self.next_confirmed().await? {
            return Ok(Some(difference));
        }
        while let Some(difference) = self.in_busy_rows.pop() {
            if let Some(difference) = self.book(Agreement::Different, difference) {
                return Ok(Some(difference));
            }
        }
        self.close_accounts().map(|()| None)
    }

    /// Books the rows that were read by their values, up to the next difference.
    pub(super) async fn next_confirmed(&mut self) -> Result<Option<RowDifference>> {
        while let Some(sorted) = self.to_confirm.front_mut() {
            match next_pair(sorted).await? {
                Some(rows) => {
                    let (agreement, difference) = RowDifference::compare(&self.plan.fields, rows);
                    if let Some(difference) = self.book(agreement, difference) {
                        return Ok(Some(difference));
                    }
                }
                None => drop(self.to_confirm.pop_front()),
            }
        }
        Ok(None)
    }

    /// Completes the accounts.
    pub async fn drain(&mut self) -> Result<()> {
        while self.next().await?.is_some() {}
        Ok(())
    }

    /// Puts a pair of rows, or a lone row, in its class. Gives it back if it is a difference.
    fn book(
        &mut self,
        agreement: Agreement,
        mut difference: RowDifference,
    ) -> Option<RowDifference> {
        let (role, row) = difference.row()?;
        let account =
            self.accounts.entry(BucketId { group: row.group, bucket: row.bucket }).or_default();
        if agreement != Agreement::Different {
            account.tolerated += u64::from(agreement == Agreement::Tolerated);
            return None;
        }
        let kind = difference.kind();
        if self.accept_list.as_mut().is_some_and(|list| list.excuse(&mut difference)) {
            account.accepted += 1;
            self.accepted_alone[role] += u64::from(kind != DifferenceKind::Changed);
            return None;
        }
        match kind {
            DifferenceKind::Missing => account.missing += 1,
            DifferenceKind::Extra => account.extra += 1,
            DifferenceKind::Changed => account.changed += 1,
        }
        self.remember(&difference.rows);
        Some(difference)
    }

    /// Makes sure that the accounts balance, and that they agree with the audits.
    fn close_accounts(&mut self) -> Result<()> {
        self.notes.extend(self.accept_list.take().into_iter().flat_map(AcceptList::into_notes));
        if self.has_looked_again {
            return Ok(());
        }
        self.audits.drain(..).try_for_each(|audit| audit.verify(&self.accounts))?;
        // Each side has as many rows with a partner as the other.
        let total = self.total();
        let alone = [total.missing, total.extra];
        let paired = Role::BOTH
            .map(|role| total.rows[role].checked_sub(alone[role] + self.accepted_alone[role]));
        if paired[SOURCE].is_some() && paired[SOURCE] == paired[TARGET] {
            Ok(())
        } else {
            Err(unsteady())
        }
    }

    pub(super) fn remember(&mut self, rows: &PerSide<Option<ValueRow>>) {
        for (kept, row) in self.first_rows.iter_mut().zip(rows) {
            if kept.len() <= Self::FIRST_ROWS {
                kept.extend(row.as_ref().map(|row| row.short_values(&self.plan.fields.key)));
            }
        }
    }
}
