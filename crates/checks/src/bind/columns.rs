//! Pairs the columns of two sides, by `mapping`, then by name, and then by position if a side has
//! no names.

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_error::{ErrorKind, Result, error};
use concord_federation::names;

use super::marks::{self, Marks, Naming};
use super::{Mask, mapping};
use crate::context::Context;
use crate::options::{MAPPING, Options};
use crate::side::Side;

/// What became of each column of the two sides.
#[derive(Debug, Clone)]
pub struct Columns {
    /// In the source's order.
    pub pairs: Vec<Partners>,
    /// The columns of each side that have no partner and are not ignored.
    pub alone: PerSide<Vec<usize>>,
    /// One for each column of each side. The two columns of a pair are masked together.
    pub masks: PerSide<Vec<Mask>>,
}

/// A source column and the target column that it is compared with.
#[derive(Debug, Clone)]
pub struct Partners {
    /// What options call it: the source column, or for an expression the one column in it, or else
    /// the same of the target.
    pub name: String,
    pub columns: PerSide<usize>,
    pub ignored: bool,
}

/// What an expression of `mapping` reads.
struct Inputs {
    /// Stored columns of its side.
    columns: Vec<usize>,
    /// It has a `*` or a name that is no column's, and so may read the whole row.
    has_others: bool,
}

/// The pairs so far.
struct Pairing {
    /// How many columns each side has of its own. Its expressions come after those.
    stored: PerSide<usize>,
    ignored: Marks,
    is_paired: Marks,
    pairs: Vec<Partners>,
    expressions: PerSide<Vec<Inputs>>,
}

impl Columns {
    /// Also adds a column to its side for each expression of `mapping`.
    pub async fn pair_up(
        cx: &Context,
        sides: &mut PerSide<Side>,
        options: &Options,
        naming: Naming,
    ) -> Result<Self> {
        let stored = sides.each_ref().map(|side| side.columns().count());
        let mut pairing = Pairing {
            stored,
            ignored: marks::ignored(sides, options, naming)?,
            is_paired: stored.map(|count| vec![false; count]),
            pairs: Vec::new(),
            expressions: PerSide::default(),
        };
        let mut masked = marks::masked(sides, options, naming)?;
        for (item, at_last_sign) in options.written(MAPPING.name).iter().zip(options.get(MAPPING)?)
        {
            let written = mapping::split(item).unwrap_or(at_last_sign.into());
            pairing.add_mapped(cx, sides, written, naming).await?;
        }
        pairing.add_namesakes(sides)?;
        pairing.add_by_position(sides);
        pairing.mark_ignored(sides);
        pairing.pairs.sort_by_key(|pair| pair.columns);
        pairing.spread_masks(&mut masked);
        Ok(Self {
            alone: Role::BOTH.map(|role| pairing.alone(role)),
            masks: masked.map(|side| side.into_iter().map(Mask::new).collect()),
            pairs: pairing.pairs,
        })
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

    /// Where no column has a partner, what a text file's header may have to do with it.
    pub fn hint_for_no_pairs(&self, sides: PerSide<&Side>) -> Option<String> {
        if !self.pairs.is_empty() {
            return None;
        }
        if sides.iter().any(|side| side.is_headerless()) {
            let [source, target] = self.alone.each_ref().map(Vec::len);
            return Some(format!(
                "Columns without a header pair by position, but the source has {source} and the \
                 target has {target}. Give ignore_columns or mapping."
            ));
        }
        let options = sides.iter().find_map(|side| side.options_for_no_header())?;
        Some(format!(
            "If the file has no header, give {options}. Else pair the columns with mapping."
        ))
    }

    /// The same for a name that must mean one. `purpose` is such as "key column".
    pub fn require(&self, name: &str, purpose: &str, sides: PerSide<&Side>) -> Result<usize> {
        let lacking = if sides[SOURCE].find_column(name)?.is_some() { TARGET } else { SOURCE };
        self.find(name, sides[TARGET])?.ok_or_else(|| sides[lacking].no_column(purpose, name))
    }
}

impl Pairing {
    /// Adds the pair of one item of `mapping`.
    async fn add_mapped(
        &mut self,
        cx: &Context,
        sides: &mut PerSide<Side>,
        written: PerSide<&str>,
        naming: Naming,
    ) -> Result<()> {
        let lacking = |side: &Side| match naming {
            Naming::Strict => Err(side.no_column("mapped column", written[side.role])),
            Naming::Lenient => Ok(()),
        };
        let mut found = [None; 2];
        // The target comes first: options for many tables are not for one that lacks its columns.
        for role in [TARGET, SOURCE] {
            let text = written[role];
            found[role] = sides[role].find_column(text)?.filter(|at| *at < self.stored[role]);
            if found[role].is_none() && is_a_name(text, role) {
                return lacking(&sides[role]);
            }
        }
        let mut columns = [0; 2];
        for role in [TARGET, SOURCE] {
            if let Some(column) = found[role] {
                columns[role] = column;
                continue;
            }
            let text = written[role];
            let inputs = match add_expression(cx, &mut sides[role], text, self.stored[role]).await {
                Ok(inputs) => inputs,
                // What is no expression may be the name of a column that this table lacks.
                Err(error)
                    if role == TARGET
                        && matches!(error.kind, ErrorKind::Syntax | ErrorKind::UndefinedColumn)
                        && (naming == Naming::Lenient || is_wordy(text, "_ ")) =>
                {
                    return lacking(&sides[role]);
                }
                Err(error) => return Err(error),
            };
            columns[role] = self.stored[role] + self.expressions[role].len();
            self.ignored[role].push(false);
            self.expressions[role].push(inputs);
        }
        if let Some(source) = found[SOURCE] {
            self.is_paired[SOURCE][source] = true;
        }
        if found[TARGET].is_some_and(|at| std::mem::replace(&mut self.is_paired[TARGET][at], true))
        {
            let name = written[TARGET];
            return Err(error!(InvalidArgument, "mapping names target column \"{name}\" twice"));
        }
        let name = Role::BOTH
            .into_iter()
            .find_map(|role| Some(&sides[role].column(self.only_input(role, columns[role])?).name));
        let name = name.map_or(written[SOURCE], String::as_str).into();
        self.pairs.push(Partners { name, columns, ignored: false });
        Ok(())
    }

    /// A stored column itself, or the one stored column that an expression reads.
    fn only_input(&self, role: Role, column: usize) -> Option<usize> {
        let Some(expression) = column.checked_sub(self.stored[role]) else { return Some(column) };
        match self.expressions[role][expression].columns[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Pairs the columns that are still free by their names.
    fn add_namesakes(&mut self, sides: &PerSide<Side>) -> Result<()> {
        let free = Role::BOTH.map(|role| {
            (0..self.stored[role]).filter(|at| !self.is_paired[role][*at]).collect::<Vec<_>>()
        });
        let [left, right] = Role::BOTH.map(|role| {
            free[role].iter().map(|at| sides[role].column(*at).name.as_str()).collect::<Vec<_>>()
        });
        for (&source, partner) in free[SOURCE].iter().zip(names::pair_up(&left, &right, "column")) {
            let partner =
                if self.ignored[SOURCE][source] { partner.unwrap_or(None) } else { partner? };
            let Some(target) = partner.map(|position| free[TARGET][position]) else { continue };
            self.is_paired[SOURCE][source] = true;
            self.is_paired[TARGET][target] = true;
            let name = sides[SOURCE].column(source).name.clone();
            // The column that is paired as it stands has the better claim to its name.
            for pair in self.pairs.iter_mut().filter(|pair| pair.name == name) {
                pair.name.clone_from(&sides[TARGET].column(pair.columns[TARGET]).name);
            }
            self.pairs.push(Partners { name, columns: [source, target], ignored: false });
        }
        Ok(())
    }

    /// Pairs the free columns of a file that has no header with the other side's, in their order,
    /// if there are as many of them: with or without the ignored columns of either side.
    fn add_by_position(&mut self, sides: &PerSide<Side>) {
        // What an expression reads has lost its place among the others.
        if !sides.iter().any(Side::is_headerless) || !self.expressions.iter().all(Vec::is_empty) {
            return;
        }
        let free = |role: Role, with_ignored: bool| {
            let is_free = |at: &usize| !self.is_paired[role][*at];
            let is_wanted = |at: &usize| with_ignored || !self.ignored[role][*at];
            (0..self.stored[role]).filter(is_free).filter(is_wanted).collect::<Vec<_>>()
        };
        let choices = [[true, true], [false, true], [true, false], [false, false]];
        let mut lists =
            choices.into_iter().map(|with| Role::BOTH.map(|role| free(role, with[role])));
        let Some([left, right]) = lists.find(|[left, right]| left.len() == right.len()) else {
            return;
        };
        for (source, target) in left.into_iter().zip(right) {
            self.is_paired[SOURCE][source] = true;
            self.is_paired[TARGET][target] = true;
            let name = sides[SOURCE].column(source).name.clone();
            self.pairs.push(Partners { name, columns: [source, target], ignored: false });
        }
    }

    /// A pair is ignored if either of its columns is. But a name means the source's column first:
    /// with `a` mapped to `b`, ignoring the source's own `b` does not ignore that pair.
    fn mark_ignored(&mut self, sides: &PerSide<Side>) {
        let ignored = &self.ignored;
        for pair in &mut self.pairs {
            let [source, target] = pair.columns;
            let means_another = || match sides[SOURCE]
                .find_column(&sides[TARGET].column(target).name)
            {
                Ok(Some(at)) => ignored[SOURCE][at] && sides[SOURCE].column(at).name != pair.name,
                _ => false,
            };
            pair.ignored = ignored[SOURCE][source] || ignored[TARGET][target] && !means_another();
        }
    }

    fn alone(&self, role: Role) -> Vec<usize> {
        let is_used = |at: &usize| {
            let is_input = self.expressions[role].iter().any(|inputs| inputs.columns.contains(at));
            self.is_paired[role][*at] || self.ignored[role][*at] || is_input
        };
        (0..self.stored[role]).filter(|at| !is_used(at)).collect()
    }

    /// Masks whatever would show a masked column's values: its partner, an expression that reads
    /// it, and the columns that are compared only as that expression.
    fn spread_masks(&self, masked: &mut Marks) {
        for role in Role::BOTH {
            masked[role].resize(self.stored[role] + self.expressions[role].len(), false);
        }
        let mut before = Marks::default();
        while before != *masked {
            before.clone_from(masked);
            let [source, target] = &mut *masked;
            for Partners { columns: [left, right], .. } in &self.pairs {
                source[*left] |= target[*right];
                target[*right] |= source[*left];
            }
            for role in Role::BOTH {
                let (stored, computed) = masked[role].split_at_mut(self.stored[role]);
                for (inputs, is_masked) in self.expressions[role].iter().zip(computed) {
                    *is_masked |= inputs.columns.iter().any(|at| stored[*at])
                        || inputs.has_others && stored.contains(&true);
                    for at in &inputs.columns {
                        stored[*at] |= *is_masked && !self.is_paired[role][*at];
                    }
                }
            }
        }
    }
}

/// Whether a side of a mapping can only be a column's name. The source's may also be a number.
fn is_a_name(text: &str, role: Role) -> bool {
    let quoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.is_some_and(|name| !name.contains('"'))
        || is_wordy(text, "_") && (role == TARGET || !text.starts_with(char::is_numeric))
}

/// Whether a text has nothing but letters, digits and these marks.
fn is_wordy(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || marks.contains(c))
}

/// Adds an expression as a column of each part of a side, and says what it reads.
async fn add_expression(
    cx: &Context,
    side: &mut Side,
    text: &str,
    stored: usize,
) -> Result<Inputs> {
    let mut names = Vec::new();
    for part in 0..side.parts.len() {
        let added = side.parts[part].add_expression(cx, text).await;
        names = added
            .map_err(|error| side.in_error(error.within(format_args!("mapping \"{text}\""))))?;
    }
    let found = names.iter().filter_map(|name| side.find_column(name).ok().flatten());
    let mut columns: Vec<_> = found.filter(|column| *column < stored).collect();
    let is_wildcard = |(at, _)| text[..at].trim_end().ends_with(['.', '(', '{', ',']);
    let has_others = columns.len() < names.len() || text.match_indices('*').any(is_wildcard);
    columns.sort_unstable();
    columns.dedup();
    Ok(Inputs { columns, has_others })
}
