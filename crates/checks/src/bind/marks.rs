//! Which columns `ignore_columns` and `mask_columns` mean.

use concord_canon::{Kind, PerSide, SOURCE};
use concord_connectors::Column;
use concord_error::Result;
use concord_federation::names;

use crate::options::{IGNORE_COLUMNS, MASK_COLUMNS, Names, Opt, Options};
use crate::side::Side;

/// A flag for each column of each side.
pub type Marks = PerSide<Vec<bool>>;

/// What it means when an option names a column that the tables lack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// The options were written for these two tables, so it is a slip.
    Strict,
    /// The options are for many tables, and the column may be another's.
    Lenient,
}

pub fn ignored(sides: &PerSide<Side>, options: &Options, naming: Naming) -> Result<Marks> {
    // A name that means no column may mean one that is hidden from the login.
    let has_hidden = sides.iter().any(|side| side.hidden_columns() > 0);
    let naming = if has_hidden { Naming::Lenient } else { naming };
    marked(sides, options, IGNORE_COLUMNS, naming, named)
}

pub fn masked(sides: &PerSide<Side>, options: &Options, naming: Naming) -> Result<Marks> {
    marked(sides, options, MASK_COLUMNS, naming, covered)
}

/// The columns of each side that an option's names and patterns mean. A name that means none is
/// more likely a slip than not, and a slip in `mask_columns` would show what should be hidden.
fn marked(
    sides: &PerSide<Side>,
    options: &Options,
    option: Opt<Names>,
    naming: Naming,
    pick: fn(&PerSide<Side>, &str) -> Result<Marks>,
) -> Result<Marks> {
    let mut marks = sides.each_ref().map(|side| vec![false; side.columns().count()]);
    let purpose = format!("{} column", option.name);
    for name in options.get(option) {
        let picked = pick(sides, name)?.concat();
        if !picked.contains(&true) && !name.contains('*') && naming == Naming::Strict {
            return Err(sides[SOURCE].no_column(&purpose, name));
        }
        marks.iter_mut().flatten().zip(picked).for_each(|(mark, is_picked)| *mark |= is_picked);
    }
    Ok(marks)
}

fn named(sides: &PerSide<Side>, name: &str) -> Result<Marks> {
    let known = sides.iter().flat_map(Side::columns).map(|column| column.name.as_str());
    let fits = names::picker(name, known)?;
    Ok(sides.each_ref().map(|side| side.columns().map(|column| fits(&column.name)).collect()))
}

/// A mask also covers the members of an object that it names, and an object that holds what it
/// names. To hide too much does no harm.
fn covered(sides: &PerSide<Side>, name: &str) -> Result<Marks> {
    let paths = sides.each_ref().map(Side::paths);
    let fits = names::picker(name, paths.iter().flatten().copied())?;
    let is_within = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    // What a SQL table has inside a document is not known, so any path into it counts.
    let starts = name.match_indices('.').map(|(at, _)| &name[..at]);
    let starts = starts.map(|start| names::picker(start, paths.iter().flatten().copied()));
    let starts = starts.collect::<Result<Vec<_>>>()?;
    let mut marks = Marks::default();
    for side in sides {
        let meant: Vec<_> = paths[side.role].iter().filter(|path| fits(path)).collect();
        let alike = if name.contains('*') { None } else { side.find_column(name)? };
        for (index, Column { name: column, ty, .. }) in side.columns().enumerate() {
            let is_related =
                meant.iter().any(|path| is_within(path, column) || is_within(column, path));
            let is_document = matches!(ty.kind, Kind::Json | Kind::Other);
            let is_entered = is_document && starts.iter().any(|fits| fits(column));
            marks[side.role].push(is_related || is_entered || alike == Some(index));
        }
    }
    Ok(marks)
}
