//! Finds the key: the one that the user gave, else a primary key, else a unique index.

use concord_canon::PerSide;
use concord_connectors::Index;
use concord_error::{Result, error};

use super::{Columns, Partners};
use crate::note::Note;
use crate::options::{KEY, KEY_INDEX, Options};
use crate::side::Side;

pub struct Key {
    /// Positions in [`Columns::pairs`]. Empty when there is no key.
    pub pairs: Vec<usize>,
    pub origin: KeyOrigin,
    pub(super) note: Option<Note>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyOrigin {
    Given,
    PrimaryKey,
    Index,
    /// By `infer_key`, which reads rows, and so comes after [`Key::find`].
    Inferred,
    None,
}

impl KeyOrigin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Given => "given",
            Self::PrimaryKey => "primary key",
            Self::Index => "index",
            Self::Inferred => "inferred",
            Self::None => "none",
        }
    }
}

impl Key {
    fn new(pairs: Vec<usize>, origin: KeyOrigin) -> Self {
        Self { origin: if pairs.is_empty() { KeyOrigin::None } else { origin }, pairs, note: None }
    }

    pub(super) fn find(
        columns: &Columns,
        sides: &PerSide<Side>,
        options: &Options,
    ) -> Result<Self> {
        if options.has(KEY) && options.has(KEY_INDEX) {
            return Err(error!(InvalidArgument, "key and key_index cannot both be given"));
        }
        if options.has(KEY) {
            let pair = |name: &String| columns.require(name, "key column", sides.each_ref());
            let pairs = options.get(KEY).iter().map(pair).collect::<Result<_>>()?;
            return Ok(Self::new(pairs, KeyOrigin::Given));
        }
        let mut unique = Vec::new();
        for side in sides {
            unique.extend(side.indexes().iter().filter(|index| index.unique).map(|i| (side, i)));
        }
        if let Some(name) = options.get(KEY_INDEX) {
            let found = unique.iter().find(|(_, index)| index.name.eq_ignore_ascii_case(name));
            let (side, index) = found.ok_or_else(|| {
                error!(UndefinedObject, "neither table has a unique index \"{name}\"")
                    .suggesting(name, unique.iter().map(|(_, index)| index.name.as_str()))
            })?;
            let pairs = pairs_of_index(columns, side, index, |_| true).ok_or_else(|| {
                error!(UndefinedColumn, "a column of index \"{name}\" is not on both sides")
            })?;
            return Ok(Self::new(pairs, KeyOrigin::Index));
        }
        unique.sort_by_key(|(side, index)| (!index.primary, side.role, index.columns.len()));
        for (side, index) in unique {
            match pairs_of_index(columns, side, index, |pair| !pair.ignored) {
                Some(pairs) if index.primary => return Ok(Self::new(pairs, KeyOrigin::PrimaryKey)),
                Some(pairs) => {
                    let note = Note::KeyFromIndex { role: side.role, index: index.name.clone() };
                    return Ok(Self { note: Some(note), ..Self::new(pairs, KeyOrigin::Index) });
                }
                None => {}
            }
        }
        Ok(Self::new(Vec::new(), KeyOrigin::None))
    }
}

/// The pair of each of an index's columns, if all have one that `may_serve`.
fn pairs_of_index(
    columns: &Columns,
    side: &Side,
    index: &Index,
    may_serve: fn(&Partners) -> bool,
) -> Option<Vec<usize>> {
    let pair_of = |name: &String| {
        let is_it = |pair: &Partners| side.column(pair.columns[side.role]).name == *name;
        columns.pairs.iter().position(|pair| is_it(pair) && may_serve(pair))
    };
    index.columns.iter().map(pair_of).collect()
}
