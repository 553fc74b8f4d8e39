//! The account of rows: what became of each row of the two sides.

use std::ops::AddAssign;

/// The rows of a bucket, a group or a whole table, by class. A row that is in none of these
/// classes has an equal row on the other side.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RowAccount {
    /// All the rows of the source, and of the target.
    pub rows: [u64; 2],
    /// In the source only.
    pub missing: u64,
    /// In the target only.
    pub extra: u64,
    /// On both sides, with values that differ.
    pub changed: u64,
    /// On both sides, with values that differ by no more than a tolerance.
    pub tolerated: u64,
    /// They differ, and the accept list excuses them.
    pub accepted: u64,
    /// They differed, and then the target was seen to hold a state that the source held.
    pub in_flight: u64,
    /// They may differ or not: they never stood still, or a rule might accept them but their values
    /// could not be read. It is the most differences that they could come to.
    pub unsettled: u64,
}

impl RowAccount {
    pub fn differences(&self) -> u64 {
        self.missing + self.extra + self.changed
    }

    /// The differences, if all the unsettled rows are among them.
    pub fn possible_differences(&self) -> u64 {
        self.differences() + self.unsettled
    }
}

impl AddAssign for RowAccount {
    fn add_assign(&mut self, other: Self) {
        self.rows = [self.rows[0] + other.rows[0], self.rows[1] + other.rows[1]];
        self.missing += other.missing;
        self.extra += other.extra;
        self.changed += other.changed;
        self.tolerated += other.tolerated;
        self.accepted += other.accepted;
        self.in_flight += other.in_flight;
        self.unsettled += other.unsettled;
    }
}
