//! One side of a check: a table, a view, a file, or several of them as shards.

mod errors;
mod local;
mod nesting;
mod offsets;
mod part;
mod pinned;
mod projection;
mod resolve;
mod slices;
mod text_files;

use std::collections::BTreeSet;
use std::sync::Arc;

use concord_canon::{Role, Zone};
use concord_connectors::{Column, Index, TableInfo};
use concord_error::{Error, Result, error};
use concord_federation::{Disclosure, Source, names};

pub use self::errors::in_role;
pub use self::local::keep_rows;
pub use self::part::{LocalWindow, Part, WindowFilter};
pub use self::pinned::{PinnedPart, PinnedSide, Reach, RowRequest, cells_of};
pub use self::projection::{Projection, SentProjection};
pub use self::resolve::{Opener, label_of, text_options};
use crate::note::Note;
use crate::text::quoted_list;

#[derive(Clone)]
pub struct Side {
    pub role: Role,
    pub label: String,
    /// At least one, all with the same columns in the same order.
    pub parts: Vec<Part>,
    pub notes: Vec<Note>,
    /// The options leave out any columns that are hidden from the login.
    pub ignores_hidden_columns: bool,
    /// Some columns of the check are masked.
    has_masks: bool,
}

impl Side {
    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.parts[0].columns()
    }

    pub fn column(&self, index: usize) -> &Column {
        self.parts[0].column(index)
    }

    /// The names of its columns, and of the fields that any shard has nested in them.
    pub fn paths(&self) -> BTreeSet<&str> {
        let datasets = self.parts.iter().filter_map(|part| part.local()?.dataset());
        let fields = datasets.flat_map(|dataset| &dataset.info().columns);
        self.columns().chain(fields).map(|column| column.name.as_str()).collect()
    }

    pub fn find_column(&self, name: &str) -> Result<Option<usize>> {
        let name = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(name);
        names::find(name, self.columns().map(|column| column.name.as_str()), "column")
    }

    /// The error for a column that it lacks. `purpose` is such as "key column".
    pub fn no_column(&self, purpose: &str, name: &str) -> Error {
        let known = self.columns().map(|column| column.name.as_str());
        error!(
            UndefinedColumn,
            "{purpose} \"{name}\" does not exist in {} table \"{}\"", self.role, self.label
        )
        .with_detail(format!("Its columns are {}.", quoted_list(known.clone())))
        .suggesting(name, known)
    }

    /// The least number of columns that are hidden from the login. A view that leaves out some of
    /// its table's columns is taken to leave out those too.
    pub fn hidden_columns(&self) -> usize {
        let hidden = |part: &Part| {
            let table = part.table()?;
            (part.columns().count() >= table.columns.len()).then_some(table.hidden_columns)
        };
        self.parts.iter().filter_map(hidden).max().unwrap_or(0)
    }

    /// The indexes of the first shard.
    pub fn indexes(&self) -> &[Index] {
        self.parts[0].table().map_or(&[], |table| &table.indexes)
    }

    /// Its source and its table, if it is one table or view of a SQL database.
    pub fn whole_table(&self) -> Option<(&Arc<Source>, &Arc<TableInfo>)> {
        let [only] = &self.parts[..] else { return None };
        let query = only.remote()?;
        Some((&query.source, query.table.as_ref()?))
    }

    pub fn zone(&self) -> Zone {
        self.parts[0].zone()
    }

    pub fn estimated_rows(&self) -> Option<u64> {
        self.parts.iter().map(Part::estimated_rows).sum()
    }

    pub fn sources(&self) -> Vec<Arc<Source>> {
        self.parts.iter().flat_map(Part::sources).collect()
    }

    /// Where its sources keep their data, each place once.
    pub fn locations(&self) -> Vec<String> {
        let all = self.sources().into_iter().map(|source| source.location());
        all.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Refuses `what` if it needs more of this side than the `egress` of its sources lets out.
    pub fn allow(&self, discloses: Disclosure, what: &str) -> Result<()> {
        let allowed = self.sources().iter().try_for_each(|source| source.allow(discloses, what));
        allowed.map_err(|refusal| self.in_error(refusal))
    }

    pub fn may_disclose(&self, discloses: Disclosure) -> bool {
        self.allow(discloses, "").is_ok()
    }
}
