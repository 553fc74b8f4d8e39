//! Pairs the columns of two sides, by `mapping` and then by name.

use concord_canon::{SOURCE, TARGET};
use concord_connectors::Column;
use concord_error::{Result, error};
use concord_federation::names;

use crate::context::Context;
use crate::options::Options;
use crate::side::Side;

/// A flag for each column of each side.
type Marks = [Vec<bool>; 2];

#[derive(Debug, Clone)]
pub struct Columns {
    /// In the source's order.
    pub pairs: Vec<Partners>,
    /// The columns of each side that have no partner and are not ignored.
    pub alone: [Vec<usize>; 2],
    pub masked: Marks,
}

#[derive(Debug, Clone)]
pub struct Partners {
    /// What options call it: the source column, or for an expression the one column in it, or else
    /// the target column.
    pub name: String,
    pub columns: [usize; 2],
    pub ignored: bool,
}

impl Columns {
    pub async fn pair_up(
        cx: &Context,
        sides: &mut [Side; 2],
        options: &Options,
        is_policy: bool,
    ) -> Result<Self> {
        let mut ignored = marked(sides, options, "ignore_columns", is_policy, named)?;
        let mut masked = marked(sides, options, "mask_columns", is_policy, covered)?;
        let stored = sides.each_ref().map(|side| side.columns().count());
        let mut taken = stored.map(|count| vec![false; count]);
        let (mut pairs, mut in_expressions) = (Vec::new(), vec![false; stored[SOURCE]]);
        for (left, right) in options.assignments("mapping")? {
            let Some(target) = sides[TARGET].find_column(right)? else {
                if is_policy {
                    continue;
                }
                return Err(sides[TARGET].no_column("mapped column", right));
            };
            let (source, name) =
                match sides[SOURCE].find_column(left)?.filter(|at| *at < stored[SOURCE]) {
                    Some(source) => {
                        taken[SOURCE][source] = true;
                        (source, sides[SOURCE].column(source).name.clone())
                    }
                    None if left.chars().all(|c| c.is_alphanumeric() || c == '_')
                        && !left.starts_with(char::is_numeric) =>
                    {
                        if is_policy {
                            continue;
                        }
                        return Err(sides[SOURCE].no_column("mapped column", left));
                    }
                    None => {
                        let used =
                            add_expression(cx, &mut sides[SOURCE], left, stored[SOURCE]).await?;
                        used.iter().for_each(|column| in_expressions[*column] = true);
                        ignored[SOURCE].push(false);
                        let shows_masked = used.iter().any(|column| masked[SOURCE][*column]);
                        masked[SOURCE].push(shows_masked);
                        let name = match used[..] {
                            [only] => &sides[SOURCE].column(only).name,
                            _ => &sides[TARGET].column(target).name,
                        };
                        (masked[SOURCE].len() - 1, name.clone())
                    }
                };
            if std::mem::replace(&mut taken[TARGET][target], true) {
                return Err(error!(
                    InvalidArgument,
                    "mapping names target column \"{right}\" twice"
                ));
            }
            pairs.push(Partners { name, columns: [source, target], ignored: false });
        }

        let free = [SOURCE, TARGET]
            .map(|side| (0..stored[side]).filter(|at| !taken[side][*at]).collect::<Vec<_>>());
        let [left, right] = [SOURCE, TARGET].map(|side| {
            free[side].iter().map(|at| sides[side].column(*at).name.as_str()).collect::<Vec<_>>()
        });
        for (source, partner) in free[SOURCE].iter().zip(names::pair_up(&left, &right, "column")) {
            let partner = if ignored[SOURCE][*source] { partner.unwrap_or(None) } else { partner? };
            if let Some(target) = partner.map(|position| free[TARGET][position]) {
                (taken[SOURCE][*source], taken[TARGET][target]) = (true, true);
                let name = sides[SOURCE].column(*source).name.clone();
                // The column that is paired as it stands has the better claim to its name.
                for pair in pairs.iter_mut().filter(|pair| pair.name == name) {
                    pair.name.clone_from(&sides[TARGET].column(pair.columns[TARGET]).name);
                }
                pairs.push(Partners { name, columns: [*source, target], ignored: false });
            }
        }
        for pair in &mut pairs {
            pair.ignored = [SOURCE, TARGET].iter().any(|side| ignored[*side][pair.columns[*side]]);
        }
        pairs.sort_by_key(|pair| pair.columns);
        let is_alone = |side: usize, at: usize| {
            !(taken[side][at] || ignored[side][at] || side == SOURCE && in_expressions[at])
        };
        let alone = [SOURCE, TARGET]
            .map(|side| (0..stored[side]).filter(|at| is_alone(side, *at)).collect());
        Ok(Self { pairs, alone, masked })
    }

    /// The pair that a name means: by the source's names, and failing that the target's.
    pub fn find(&self, name: &str, target: &Side) -> Result<Option<usize>> {
        let bare = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(name);
        match names::find(bare, self.pairs.iter().map(|pair| pair.name.as_str()), "column")? {
            Some(pair) => Ok(Some(pair)),
            None => {
                let column = target.find_column(name)?;
                Ok(self.pairs.iter().position(|pair| Some(pair.columns[TARGET]) == column))
            }
        }
    }

    pub fn require(&self, name: &str, role: &str, sides: [&Side; 2]) -> Result<usize> {
        let lacking = if sides[SOURCE].find_column(name)?.is_some() { TARGET } else { SOURCE };
        self.find(name, sides[TARGET])?.ok_or_else(|| sides[lacking].no_column(role, name))
    }
}

/// Returns the stored columns that the expression reads.
async fn add_expression(
    cx: &Context,
    side: &mut Side,
    text: &str,
    stored: usize,
) -> Result<Vec<usize>> {
    let mut names = Vec::new();
    for part in 0..side.parts.len() {
        let added = side.parts[part].add_expression(cx, text).await;
        names =
            added.map_err(|error| side.blame(error.within(format_args!("mapping \"{text}\""))))?;
    }
    let found = names.iter().filter_map(|name| side.find_column(name).ok().flatten());
    let mut used: Vec<_> = found.filter(|column| *column < stored).collect();
    used.sort_unstable();
    used.dedup();
    Ok(used)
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
    let mut marks = Marks::default();
    for side in sides {
        let meant: Vec<_> = paths[side.role].iter().filter(|path| fits(path)).collect();
        let alike = if name.contains('*') { None } else { side.find_column(name)? };
        for (index, Column { name: own, .. }) in side.columns().enumerate() {
            let is_related = meant.iter().any(|path| is_within(path, own) || is_within(own, path));
            marks[side.role].push(is_related || alike == Some(index));
        }
    }
    Ok(marks)
}
