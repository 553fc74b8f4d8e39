//! Fixes what is compared: the filters, the pairs of columns, the key, the window, and each pair's
//! rule and mask.

mod columns;
mod comparison;
mod epochs;
mod field;
mod hidden;
mod key;
mod large_objects;
mod mapping;
mod marks;
mod policies;
mod shown;
mod spelling;
mod template;
mod untyped;
mod window;

use std::sync::Arc;

use concord_canon::{PerSide, Role, RuleNote, SOURCE, TARGET};
use concord_dialects::quote_with;
use concord_error::{Result, error};
use concord_federation::Disclosure;
use concord_report::Evidence;

pub use self::columns::{Columns, Partners};
pub use self::comparison::{Comparison, Coverage};
pub use self::field::{Field, Fields, hint};
pub use self::hidden::{ignore_hidden_columns, require_no_masked_column_in};
pub use self::key::{Key, KeyOrigin};
pub use self::marks::Naming;
pub use self::policies::{Policies, Use};
pub use self::shown::{Mask, Shown};
use self::spelling::Spelled;
pub use self::window::{NEUTRAL_OPTIONS, Window};
use crate::context::{Call, Context};
use crate::note::Note;
use crate::options::*;
use crate::side::Side;

/// Two sides with their columns paired and their filters in place. Each check takes from it a
/// [`Comparison`] of the columns that it needs.
pub struct Bound {
    pub cx: Arc<Context>,
    pub options: Options,
    pub sides: PerSide<Arc<Side>>,
    pub columns: Columns,
    pub policies: Policies,
    pub key: Key,
    pub window: Option<Window>,
    /// The names in each side's filters.
    pub filtered_on: PerSide<Vec<String>>,
    /// Its accept list is that of a whole database, so each row of it must name its tables.
    pub shares_accept_list: bool,
    notes: Vec<Note>,
}

impl Bound {
    pub async fn from_call(call: &Call) -> Result<Self> {
        let sides = Side::resolve_both(call).await?;
        Self::new(&call.cx, sides, call.options.clone(), Naming::Strict).await
    }

    pub async fn new(
        cx: &Arc<Context>,
        mut sides: PerSide<Side>,
        options: Options,
        naming: Naming,
    ) -> Result<Self> {
        let mut filtered_on = PerSide::<Vec<String>>::default();
        for side in &mut sides {
            let of_side = options.written([SOURCE_FILTER.name, TARGET_FILTER.name][side.role]);
            for filters in [options.get(FILTER), of_side] {
                filtered_on[side.role].extend(add_filters(cx, side, filters, &options).await?);
            }
        }
        for role in Role::BOTH {
            let partners: Vec<_> = sides[role.other()].columns().cloned().collect();
            if let [only] = &mut sides[role].parts[..]
                && only.is_blank()
                && !options.has(MAPPING)
            {
                only.adopt(cx, partners).await?;
            }
        }
        ignore_hidden_columns(&mut sides, &options, naming);
        epochs::read_as_times(&mut sides, &options)?;
        let columns = Columns::pair_up(cx, &mut sides, &options, naming).await?;
        let mut policies = Policies::new(&columns, &sides, &options, naming)?;
        let key = Key::find(&columns, &sides, &options).map_err(|error| {
            match columns.hint_for_no_pairs(sides.each_ref()) {
                Some(hint) => error.with_hint(hint),
                None => error,
            }
        })?;
        let guessed = untyped::settle(&mut sides, &columns, &mut policies);
        let window = Window::apply(cx, &mut sides, &columns, &policies, &options).await?;
        large_objects::read_by_content(&mut sides, &columns, &key);
        let notes = sides.iter().flat_map(|side| side.notes.clone()).chain(guessed);
        let notes = notes.chain(key.note.clone()).chain(window.as_ref().map(Window::note));
        let notes = notes.chain(are_one_table(&sides, &options).then_some(Note::OneTable));
        Ok(Self {
            cx: Arc::clone(cx),
            notes: notes.collect(),
            sides: sides.map(Arc::new),
            options,
            columns,
            policies,
            key,
            window,
            filtered_on,
            shares_accept_list: false,
        })
    }

    pub fn add_note(&mut self, note: Note) {
        self.notes.push(note);
    }

    /// Whether a filter has left no row on either side, and the user has not said that it may. A
    /// window may well be empty.
    pub fn selected_nothing(&self, rows: Option<PerSide<u64>>) -> bool {
        rows == Some([0; 2])
            && self.options.has_filter()
            && self.window.is_none()
            && !self.options.has(MIN_ROWS)
    }

    pub fn labels(&self) -> PerSide<Option<&str>> {
        self.sides.each_ref().map(|side| Some(side.label.as_str()))
    }

    /// The pairs that an option names.
    pub fn pairs_named(&self, option: Opt<Names>) -> Result<Vec<usize>> {
        let purpose = format!("{} column", option.name);
        let sides = self.sides.each_ref().map(|side| &**side);
        let names = self.options.get(option).iter();
        names.map(|name| self.columns.require(name, &purpose, sides)).collect()
    }

    /// The pairs that `columns` names, or else all, without those that are ignored.
    pub fn chosen_pairs(&self) -> Result<Vec<usize>> {
        let mut pairs = match self.options.has(COLUMNS) {
            true => self.pairs_named(COLUMNS)?,
            false => (0..self.columns.pairs.len()).collect(),
        };
        pairs.retain(|pair| !self.columns.pairs[*pair].ignored);
        // The check would be of the keys alone.
        if pairs.is_empty() && self.options.has(COLUMNS) {
            return Err(error!(
                InvalidArgument,
                "ignore_columns leaves out all that columns names"
            ));
        }
        Ok(pairs)
    }

    /// The names of a side's columns that would be among the chosen, had they a partner.
    fn chosen_but_alone(&self, role: Role) -> Vec<String> {
        if self.options.has(COLUMNS) {
            return Vec::new();
        }
        let name = |index: &usize| self.sides[role].column(*index).name.clone();
        self.columns.alone[role].iter().map(name).collect()
    }

    /// Compares all the chosen columns, by the key.
    pub fn whole_rows(&self) -> Result<Comparison> {
        self.require_no_hidden_columns()?;
        let mut comparison = self.compare(&self.key.pairs, &self.chosen_pairs()?, Use::Value)?;
        if comparison.fields.is_empty() {
            let hint = self.columns.hint_for_no_pairs(self.sides.each_ref().map(|side| &**side));
            return Err(error!(
                InvalidArgument,
                "the two sides have no column in common to compare"
            )
            .with_hint(hint.unwrap_or("Pair their columns with mapping.".into())));
        }
        let only_in_target = self.chosen_but_alone(TARGET);
        if !only_in_target.is_empty() {
            comparison.notes.push(Note::OnlyInTarget(only_in_target));
        }
        Ok(Comparison { lost_columns: self.chosen_but_alone(SOURCE), ..comparison })
    }

    /// The same by a key that was inferred, which is given as each side's columns. They keep the
    /// rules that they have without a key, so the same rows are equal.
    pub fn whole_rows_by_inferred_key(&self, key: &[PerSide<usize>]) -> Result<Comparison> {
        let mut comparison = self.whole_rows()?;
        let fields = Arc::make_mut(&mut comparison.fields);
        fields.key = (0..fields.len()).filter(|at| key.contains(&fields[*at].columns)).collect();
        fields.has_key = true;
        Ok(comparison)
    }

    /// Compares figures of each of the chosen columns.
    pub fn figures_of_all_columns(&self) -> Result<Comparison> {
        self.require_no_hidden_columns()?;
        let comparison = self.compare(&[], &self.chosen_pairs()?, Use::Figure)?;
        Ok(Comparison { lost_columns: self.chosen_but_alone(SOURCE), ..comparison })
    }

    /// Compares the key, and after it the field of each rule, which has its text beside it.
    pub fn key_and_rules(&self, rules: Vec<(&str, Field)>) -> Result<Comparison> {
        let mut comparison = self.compare(&self.key.pairs, &[], Use::Value)?;
        for (text, field) in rules {
            self.require_unmasked(&field)?;
            let about = |note: &RuleNote| about(vec![text.into()], note);
            comparison.notes.extend(field.rule.notes.iter().map(about));
            Arc::make_mut(&mut comparison.fields).all.push(field);
        }
        Ok(comparison)
    }

    /// Refuses `what` if there is no key.
    pub fn require_key(&self, what: &str) -> Result<()> {
        if self.key.pairs.is_empty() {
            return Err(error!(InvalidArgument, "{what} needs a key, and neither table has one")
                .with_hint("Give key."));
        }
        Ok(())
    }

    /// Refuses `what` if either side has `egress = 'hashes'`.
    pub fn require_values(&self, what: &str) -> Result<()> {
        self.sides.iter().try_for_each(|side| side.allow(Disclosure::Value, what))
    }

    /// Compares some pairs only. The fields are `key`, the groups, then `others`.
    pub fn compare(&self, key: &[usize], others: &[usize], purpose: Use) -> Result<Comparison> {
        let groups = self.pairs_named(GROUP_BY)?;
        let mut pairs = Vec::new();
        let mut fields = Vec::new();
        for (chosen, purpose) in [(key, Use::Key), (&groups[..], Use::Key), (others, purpose)] {
            for pair in chosen {
                if !pairs.contains(pair) {
                    pairs.push(*pair);
                    fields.push(self.field(&self.columns.pairs[*pair], Some(*pair), purpose)?);
                }
            }
        }
        fields.iter().try_for_each(|field| self.require_unmasked(field))?;
        if !groups.is_empty() {
            self.require_values(GROUP_BY.name.as_str())?;
        }
        let positions = |chosen: &[usize]| {
            chosen.iter().filter_map(|pair| pairs.iter().position(|at| at == pair)).collect()
        };
        Ok(Comparison {
            cx: Arc::clone(&self.cx),
            options: self.options.clone(),
            sides: self.sides.clone(),
            notes: [self.notes.clone(), rule_notes(&fields)].concat(),
            fields: Arc::new(Fields::new(fields, positions(key), positions(&groups))),
            masks: self.columns.masks.clone(),
            has_window: self.window.is_some(),
            shares_accept_list: self.shares_accept_list,
            excused: Arc::default(),
            lost_columns: Vec::new(),
        })
    }

    /// The field of two columns. `pair` is the one whose options hold for them.
    pub fn field(&self, partners: &Partners, pair: Option<usize>, purpose: Use) -> Result<Field> {
        let Partners { name, columns, .. } = partners.clone();
        let column = |role: Role| self.sides[role].column(columns[role]);
        let rule = self.policies.rule(Role::BOTH.map(|role| &column(role).ty), pair, purpose);
        let rule = rule.map_err(|error| error.within(format_args!("column \"{name}\"")))?;
        let source = &column(SOURCE).name;
        let source_sql = match self.sides[SOURCE].parts[0].output(columns[SOURCE]) {
            Some(output) => output.sql,
            None if source.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') => {
                source.clone()
            }
            None => quote_with('"', source),
        };
        let mask =
            Role::BOTH.iter().map(|role| self.columns.masks[*role][columns[*role]]).collect();
        let in_mapping = [source_sql, column(TARGET).name.clone()];
        let sides = self.sides.each_ref().map(|side| &**side);
        let spelled = Role::BOTH.map(|role| Spelled::find(sides, role, columns[role]));
        let expression = (*source != name).then(|| source.clone());
        Ok(Field { name, expression, columns, rule, mask, in_mapping, spelled })
    }

    /// Completes what a check saw, and records it for the statement.
    pub fn record(&self, check: &str, coverage: &Coverage, seen: Evidence) {
        self.cx.record(Evidence {
            check_name: check.into(),
            source_table: self.sides[SOURCE].label.clone(),
            target_table: self.sides[TARGET].label.clone(),
            locations: self.sides.each_ref().map(|side| side.locations()),
            sources: self
                .sides
                .each_ref()
                .map(|side| side.sources().iter().map(|source| source.name().to_owned()).collect()),
            has_warnings: self.notes.iter().any(|note| matches!(note, Note::Warning { .. })),
            selected_nothing: self.selected_nothing(coverage.rows),
            options: self.options.to_json(),
            snapshots: coverage.snapshots.clone(),
            source_rows: coverage.rows.map(|rows| rows[SOURCE]),
            target_rows: coverage.rows.map(|rows| rows[TARGET]),
            watermark: self.window.as_ref().and_then(|window| window.watermark.clone()),
            ..seen
        });
    }
}

/// Whether both sides are the same rows of the same table, which cannot differ.
fn are_one_table(sides: &PerSide<Side>, options: &Options) -> bool {
    let tells_apart = [SOURCE_FILTER.name, TARGET_FILTER.name, MAPPING.name];
    let [source, target] = sides.each_ref().map(|side| {
        // Two views or queries may pick different rows of one table.
        let tables = side.parts.iter().map(|part| {
            Some((&part.table()?.entry, part.remote().map(|query| query.shown_whole())))
        });
        (side.locations(), tables.collect::<Option<Vec<_>>>())
    });
    let is_same =
        sides[SOURCE].label == sides[TARGET].label || (source.1.is_some() && source == target);
    is_same && !tells_apart.iter().any(|option| options.is_given(*option))
}

/// Adds some of the user's filters to each part of a side, and gives the names in them.
async fn add_filters(
    cx: &Context,
    side: &mut Side,
    filters: &[String],
    options: &Options,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for filter in filters {
        let filter = template::fill_in(filter, cx.run.started_at, window::zone(options)?)?;
        for part in 0..side.parts.len() {
            let added = side.parts[part].add_filter(cx, &filter).await;
            names.extend(added.map_err(|error| side.in_error(error))?);
        }
    }
    Ok(names)
}

/// The notes of the fields' rules, each once, with all the columns that it holds for.
fn rule_notes(fields: &[Field]) -> Vec<Note> {
    let mut notes: Vec<(&RuleNote, Vec<String>)> = Vec::new();
    for field in fields {
        for note in &field.rule.notes {
            match notes.iter_mut().find(|(known, _)| *known == note) {
                Some((_, names)) => names.push(field.name.clone()),
                None => notes.push((note, vec![field.name.clone()])),
            }
        }
    }
    notes.into_iter().map(|(note, names)| about(names, note)).collect()
}

fn about(names: Vec<String>, note: &RuleNote) -> Note {
    Note::About(names, Box::new(Note::Rule(note.clone())))
}
