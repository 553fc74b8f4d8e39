//! A query inside another: as a table in its `FROM`, or as a subquery in its expressions.

use std::ops::RangeInclusive;

use super::{Output, RemoteQuery};

impl RemoteQuery {
    /// Whether a further condition would apply to the very rows that it gives.
    pub(crate) fn is_open(&self) -> bool {
        self.grouped.is_none() && self.limit.is_none()
    }

    /// A query of all the rows and columns of this one, which stands in its `FROM` under `alias`.
    /// Each column keeps its type and what it discloses. The order of the rows is lost.
    pub fn derived(&self, alias: &str) -> Self {
        let mut columns: Vec<_> = self.outputs.iter().map(|output| output.sql.clone()).collect();
        if columns.is_empty() {
            columns.push("1".into());
        }
        let from = format!("{} {alias}", self.in_brackets(columns));
        let renamed = |(index, output): (usize, &Output)| Output {
            sql: format!("{alias}.concord_{index}"),
            ..output.clone()
        };
        let outputs = self.outputs.iter().enumerate().map(renamed).collect();
        Self { outputs, ..Self::of_columns(&self.source, self.dialect.clone(), from, &[]) }
    }

    /// The rows that it gives for each of some numbers, which its conditions call `name.name`.
    /// `None` where the engine cannot say that.
    pub fn for_each_number(&self, name: &str, numbers: RangeInclusive<i32>) -> Option<Self> {
        let derived = self.derived("concord_each");
        let from = self.dialect.for_each_number(name, numbers, &derived.from)?;
        Some(Self { from, base: self.base.clone(), ..derived })
    }

    /// Its one value, for a query that has at most one row.
    pub(crate) fn as_scalar(&self) -> Option<Output> {
        let [output] = &self.outputs[..] else { return None };
        let mut scalar =
            Output { sql: self.in_brackets(vec![output.sql.clone()]), ..output.clone() };
        scalar.column.name.clear();
        scalar.column.nullable = true;
        Some(scalar)
    }

    fn in_brackets(&self, columns: Vec<String>) -> String {
        format!("({})", self.write(columns, |condition| &condition.sql))
    }
}
