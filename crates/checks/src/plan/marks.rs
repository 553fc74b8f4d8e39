//! Which columns `ignore_columns` and `mask_columns` mean.

use concord_canon::{Kind, SOURCE};
use concord_connectors::Column;
use concord_error::Result;
use concord_federation::names;

use crate::options::Options;
use crate::side::Side;

/// A flag for each column of each side.
pub type Marks = [Vec<bool>; 2];

pub fn ignored(sides: &[Side; 2], options: &Options, is_policy: bool) -> Result<Marks> {
    marked(sides, options, "ignore_columns", is_policy, named)
}

pub fn masked(sides: &[Side; 2], options: &Options, is_policy: bool) -> Result<Marks> {
    marked(sides, options, "mask_columns", is_policy, covered)
}

/// The columns of each side that an option's names and patterns mean. A name that means none is
/// more likely a slip than not, and a slip in `mask_columns` would show what should be hidden.
fn marked(
    sides: &[Side; 2],
    options: &Options,
    option: &str,
    is_policy: bool,
    pick: fn(&[Side; 2], &str) -> Result<Marks>,
) -> Result<Marks> {
    let mut marks = sides.each_ref().map(|side| vec![false; side.columns().count()]);
    for name in options.list(option) {
        let picked = pick(sides, name)?.concat();
        if !picked.contains(&true) && !name.contains('*') && !is_policy {
            return Err(sides[SOURCE].no_column(&format!("{option} column"), name));
        }
        marks.iter_mut().flatten().zip(picked).for_each(|(mark, is_picked)| *mark |= is_picked);
    }
    Ok(marks)
}

fn named(sides: &[Side; 2], name: &str) -> Result<Marks> {
    let known = sides.iter().flat_map(Side::columns).map(|column| column.name.as_str());
    let fits = names::picker(name, known)?;
    Ok(sides.each_ref().map(|side| side.columns().map(|column| fits(&column.name)).collect()))
}

/// A mask also covers the members of an object that it names, and an object that holds what it
/// names. To hide too much does no harm.
fn covered(sides: &[Side; 2], name: &str) -> Result<Marks> {
    let paths = sides.each_ref().map(Side::paths);
    let fits = names::picker(name, paths.iter().flatten().copied())?;
    let is_within = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    // What a SQL table has inside a document is not known, so any path into it counts.
    let starts = name.match_indices('.').map(|(at, _)| &name[..at]);
    let starts = starts.map(|start| names::picker(start, paths.iter().flatten().copied()));
    let (starts, mut marks) = (starts.collect::<Result<Vec<_>>>()?, Marks::default());
    for side in sides {
        let meant: Vec<_> = paths[side.role].iter().filter(|path| fits(path)).collect();
        let alike = if name.contains('*') { None } else { side.find_column(name)? };
        for (index, Column { name: own, ty, .. }) in side.columns().enumerate() {
            let is_related = meant.iter().any(|path| is_within(path, own) || is_within(own, path));
            let is_document = matches!(ty.kind, Kind::Json | Kind::Other);
            let is_entered = is_document && starts.iter().any(|fits| fits(own));
            marks[side.role].push(is_related || is_entered || alike == Some(index));
        }
    }
    Ok(marks)
}
