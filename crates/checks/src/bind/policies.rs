//! Turns the options on equality into a rule for each pair of columns.

use std::collections::HashMap;

use concord_canon::{
    ColumnType, Form, PerSide, Policy, Profile, Reading, Role, Rule, RuleNote, SideType, TARGET,
    Zone,
};
use concord_error::{Result, error};

use super::{Columns, Naming};
use crate::options::*;
use crate::side::Side;

/// What a pair of columns is compared for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Only representation is ignored, unless a flag names the column.
    Key,
    Value,
    /// Figures over a column are exact: a coarser side does not round the finer.
    Figure,
}

/// What the options say on equality, for all columns and for those that they name.
#[derive(Debug, Clone)]
pub struct Policies {
    general: Policy,
    zones: PerSide<Zone>,
    by_pair: HashMap<usize, Particular>,
}

/// What options say of one pair by name.
#[derive(Debug, Clone, Default)]
struct Particular {
    policy: Policy,
    zones: PerSide<Option<Zone>>,
}

/// The place of a flag such as `trim` in a policy.
type Flag = fn(&mut Policy) -> &mut Option<bool>;

impl Policies {
    pub fn new(
        columns: &Columns,
        sides: &PerSide<Side>,
        options: &Options,
        naming: Naming,
    ) -> Result<Self> {
        let mut by_pair = HashMap::<usize, Particular>::new();
        let mut set = |option: OptionName,
                       name: &str,
                       change: &dyn Fn(&mut Particular) -> Result<()>| {
            let pair = match naming {
                Naming::Lenient => columns.find(name, &sides[TARGET])?,
                Naming::Strict => {
                    Some(columns.require(name, &format!("{option} column"), sides.each_ref())?)
                }
            };
            pair.map_or(Ok(()), |pair| change(by_pair.entry(pair).or_default()))
        };
        let mut general = Policy {
            profile: match options.get(NORMALIZE) {
                Some(Normalize::Strict) => Profile::Strict,
                Some(Normalize::Standard) | None => Profile::Standard,
                Some(Normalize::Relaxed) => Profile::Relaxed,
            },
            decimals: options.get(DECIMALS).map(|decimals| decimals as u32),
            time_digits: options.get(TIME_PRECISION).map(|digits| digits as u8),
            ..Policy::default()
        };
        let flags: [(_, Flag); 4] = [
            (IGNORE_CASE, |policy| &mut policy.ignore_case),
            (TRIM, |policy| &mut policy.trim),
            (EMPTY_IS_NULL, |policy| &mut policy.empty_is_null),
            (ALLOW_ROUNDING, |policy| &mut policy.allow_rounding),
        ];
        for (option, flag) in flags {
            let option_name = option.name;
            let turn_on = |pair: &mut Particular| {
                *flag(&mut pair.policy) = Some(true);
                Ok(())
            };
            match options.get(option) {
                Switch::Everywhere(is_on) => *flag(&mut general) = Some(is_on),
                Switch::In(names) => {
                    names.iter().try_for_each(|name| set(option_name, name, &turn_on))?;
                }
            }
        }
        for (name, amount) in options.get(TOLERANCE)? {
            set(
                TOLERANCE.name,
                name,
                &|pair| match pair.policy.tolerance.replace(amount.into()) {
                    Some(_) => {
                        Err(error!(InvalidArgument, "tolerance names column \"{name}\" twice"))
                    }
                    None => Ok(()),
                },
            )?;
        }
        for (name, form) in options.get(COMPARE_AS)? {
            set(COMPARE_AS.name, name, &|pair| {
                form.parse().map(|form| pair.policy.compare_as = Some(form))
            })?;
        }
        let mut zones = sides.each_ref().map(Side::zone);
        for role in Role::BOTH {
            let option = [SOURCE_TIME_ZONE.name, TARGET_TIME_ZONE.name][role];
            for item in options.written(option) {
                match item.rsplit_once('=') {
                    Some((name, zone)) => set(option, name.trim(), &|pair| match pair.zones[role]
                        .replace(zone.trim().parse()?)
                    {
                        Some(_) => Err(error!(
                            InvalidArgument,
                            "{option} names column \"{}\" twice",
                            name.trim()
                        )),
                        None => Ok(()),
                    })?,
                    None => zones[role] = item.trim().parse()?,
                }
            }
        }
        Ok(Self { general, zones, by_pair })
    }

    /// The zone of each side's wall-clock times in a pair.
    pub fn zones(&self, pair: Option<usize>) -> PerSide<Zone> {
        let named = pair.and_then(|pair| self.by_pair.get(&pair));
        Role::BOTH.map(|side| named.and_then(|named| named.zones[side]).unwrap_or(self.zones[side]))
    }

    /// Whether the user has said what a pair is compared as.
    pub fn is_overridden(&self, pair: usize) -> bool {
        self.compared_as(pair).is_some()
    }

    pub(super) fn compared_as(&self, pair: usize) -> Option<Form> {
        self.by_pair.get(&pair)?.policy.compare_as
    }

    pub(super) fn has_tolerance(&self, pair: usize) -> bool {
        self.by_pair.get(&pair).is_some_and(|named| named.policy.tolerance.is_some())
    }

    pub(super) fn compare_as(&mut self, pair: usize, form: Form) {
        self.by_pair.entry(pair).or_default().policy.compare_as = Some(form);
    }

    /// Says that the numbers of a pair keep their currency signs.
    pub(super) fn keep_currencies(&mut self, pair: usize) {
        self.by_pair.entry(pair).or_default().policy.has_currencies = true;
    }

    /// The rule for two columns of these types, under the options of `pair`.
    pub fn rule(
        &self,
        types: PerSide<&ColumnType>,
        pair: Option<usize>,
        purpose: Use,
    ) -> Result<Rule> {
        let named = pair
            .and_then(|pair| self.by_pair.get(&pair))
            .map(|named| named.policy.clone())
            .unwrap_or_default();
        if purpose == Use::Key && named.tolerance.is_some() {
            return Err(error!(InvalidArgument, "a key or group column cannot have a tolerance"));
        }
        if purpose == Use::Key && named.allow_rounding.is_some() {
            return Err(error!(InvalidArgument, "a key or group column cannot allow rounding"));
        }
        let general = match purpose {
            Use::Key => Policy { profile: Profile::Strict, ..Policy::default() },
            _ => self.general.clone(),
        };
        let policy = Policy {
            ignore_case: named.ignore_case.or(general.ignore_case),
            trim: named.trim.or(general.trim),
            empty_is_null: named.empty_is_null.or(general.empty_is_null),
            allow_rounding: named.allow_rounding.or(general.allow_rounding),
            zero_date_is_null: named.empty_is_null == Some(true),
            tolerance: named.tolerance,
            // Amounts in several currencies have no sum and no order.
            compare_as: match named.has_currencies && purpose == Use::Figure {
                true => Some(Form::Text),
                false => named.compare_as,
            },
            has_currencies: named.has_currencies && purpose == Use::Value,
            ..general
        };
        let zones = self.zones(pair);
        let mut rule = Rule::new(
            Role::BOTH.map(|side| SideType { ty: types[side], zone: zones[side] }),
            &policy,
        )?;
        if purpose == Use::Figure {
            let round_to = policy.decimals.filter(|_| rule.form() == Form::Number);
            rule.readings = rule.readings.map(|reading| Reading {
                round_to,
                cut_to: policy.time_digits,
                to_single: false,
                ..reading
            });
            rule.notes.retain(|note| !matches!(note, RuleNote::Precision(..)));
        }
        Ok(rule)
    }
}
