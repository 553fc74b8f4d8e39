//! Pairs the columns of two sides, by `mapping` and then by name.

use concord_canon::{SOURCE, TARGET};
use concord_error::{Result, error};
use concord_federation::names;

use super::marks::{self, Marks};
use crate::context::Context;
use crate::options::Options;
use crate::side::Side;

#[derive(Debug, Clone)]
pub struct Columns {
    /// In the source's order.
    pub pairs: Vec<Partners>,
    /// The columns of each side that have no partner and are not ignored.
    pub alone: [Vec<usize>; 2],
    /// The two columns of a pair are masked together.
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

/// What an expression of `mapping` reads.
struct Inputs {
    /// Stored columns of the source.
    columns: Vec<usize>,
    /// It has a `*` or a name that is no column's, and so may read the whole row.
    has_others: bool,
}

impl Columns {
    pub async fn pair_up(
        cx: &Context,
        sides: &mut [Side; 2],
        options: &Options,
        is_policy: bool,
    ) -> Result<Self> {
        let mut ignored = marks::ignored(sides, options, is_policy)?;
        let mut masked = marks::masked(sides, options, is_policy)?;
        let stored = sides.each_ref().map(|side| side.columns().count());
        let mut taken = stored.map(|count| vec![false; count]);
        let (mut pairs, mut expressions) = (Vec::new(), Vec::new());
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
                        let inputs =
                            add_expression(cx, &mut sides[SOURCE], left, stored[SOURCE]).await?;
                        ignored[SOURCE].push(false);
                        masked[SOURCE].push(false);
                        let name = match inputs.columns[..] {
                            [only] => &sides[SOURCE].column(only).name,
                            _ => &sides[TARGET].column(target).name,
                        };
                        expressions.push(inputs);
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
            // A name means the source's column first, and not a namesake that another is mapped to.
            let [source, target] = pair.columns;
            let means_another = || {
                let namesake = sides[SOURCE].find_column(&sides[TARGET].column(target).name);
                matches!(namesake, Ok(Some(at)) if ignored[SOURCE][at] && sides[SOURCE].column(at).name != pair.name)
            };
            pair.ignored = ignored[SOURCE][source] || ignored[TARGET][target] && !means_another();
        }
        pairs.sort_by_key(|pair| pair.columns);
        spread_masks(&mut masked, &pairs, &expressions, &taken[SOURCE]);
        let is_alone = |side: usize, at: usize| {
            let is_input =
                side == SOURCE && expressions.iter().any(|own| own.columns.contains(&at));
            !(taken[side][at] || ignored[side][at] || is_input)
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

async fn add_expression(
    cx: &Context,
    side: &mut Side,
    text: &str,
    stored: usize,
) -> Result<Inputs> {
    let mut names = Vec::new();
    for part in 0..side.parts.len() {
        let added = side.parts[part].add_expression(cx, text).await;
        names =
            added.map_err(|error| side.blame(error.within(format_args!("mapping \"{text}\""))))?;
    }
    let found = names.iter().filter_map(|name| side.find_column(name).ok().flatten());
    let mut columns: Vec<_> = found.filter(|column| *column < stored).collect();
    let is_wildcard = |(at, _)| text[..at].trim_end().ends_with(['.', '(', '{', ',']);
    let has_others = columns.len() < names.len() || text.match_indices('*').any(is_wildcard);
    columns.sort_unstable();
    columns.dedup();
    Ok(Inputs { columns, has_others })
}

/// Masks whatever would show a masked column's values: its partner, an expression that reads it,
/// and the columns that are compared only as that expression. The expressions follow the source's
/// stored columns, for each of which `is_paired` has a flag.
fn spread_masks(
    masked: &mut Marks,
    pairs: &[Partners],
    expressions: &[Inputs],
    is_paired: &[bool],
) {
    let mut before = Marks::default();
    while before != *masked {
        before.clone_from(masked);
        let [source, target] = &mut *masked;
        for Partners { columns: [left, right], .. } in pairs {
            source[*left] |= target[*right];
            target[*right] |= source[*left];
        }
        let (stored, computed) = source.split_at_mut(is_paired.len());
        for (Inputs { columns, has_others }, is_masked) in expressions.iter().zip(computed) {
            *is_masked |=
                columns.iter().any(|at| stored[*at]) || *has_others && stored.contains(&true);
            columns.iter().for_each(|at| stored[*at] |= *is_masked && !is_paired[*at]);
        }
    }
}
