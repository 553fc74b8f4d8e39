//! Fixes what is compared: the pairs of columns, the key, the rule for each pair, the filters and
//! the window.

mod columns;
mod marks;
mod policies;
mod template;
mod untyped;
mod window;

use std::sync::Arc;

use concord_canon::{Names, Reading, Rule, SOURCE, TARGET, Value};
use concord_error::{Result, error};
use concord_report::Evidence;

pub use self::columns::{Columns, Partners};
pub use self::policies::{Policies, Use};
pub use self::window::Window;
use crate::context::{Call, Context};
use crate::options::Options;
use crate::output::{MASK, json_object, quoted_list};
use crate::side::{Access, ROLES, Side};

/// Two sides with their columns paired and their filters in place. Each check takes from it a
/// [`Comparison`] of the columns that it needs.
pub struct Prepared {
    pub cx: Arc<Context>,
    pub options: Options,
    pub sides: [Arc<Side>; 2],
    pub columns: Columns,
    pub policies: Policies,
    /// Positions in `columns.pairs`, and where they came from.
    pub key: Vec<usize>,
    pub key_origin: &'static str,
    pub window: Option<Window>,
    /// The names in each side's filters.
    pub filtered_on: [Vec<String>; 2],
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Comparison {
    pub cx: Arc<Context>,
    pub options: Options,
    pub sides: [Arc<Side>; 2],
    pub fields: Vec<Field>,
    /// Positions in `fields`. With no key of its own, a table's is all that is compared exactly.
    pub key: Vec<usize>,
    pub has_key: bool,
    pub groups: Vec<usize>,
    /// Source columns that should have been compared but have no partner.
    pub unpartnered: Vec<String>,
    pub has_window: bool,
    pub notes: Vec<String>,
}

/// A pair of columns, with its rule.
#[derive(Debug, Clone)]
pub struct Field {
    /// The source's name for it.
    pub name: String,
    /// Its position on each side.
    pub columns: [usize; 2],
    pub rule: Rule,
    pub masked: bool,
}

impl Prepared {
    pub async fn of_call(call: &Call) -> Result<Self> {
        let sides = Side::resolve_both(&call.cx, &call.sides, &call.options).await?;
        Self::new(&call.cx, sides, call.options.clone(), false).await
    }

    /// Options that are a `policy` for many tables may name columns that these two lack.
    pub async fn new(
        cx: &Arc<Context>,
        mut sides: [Side; 2],
        options: Options,
        is_policy: bool,
    ) -> Result<Self> {
        let mut filtered_on = [Vec::new(), Vec::new()];
        for (side, names) in sides.iter_mut().zip(&mut filtered_on) {
            side.has_masks = options.has("mask_columns");
            let own = options.list(["source_filter", "target_filter"][side.role]);
            for filter in options.list("filter").iter().chain(own) {
                let filter = template::fill_in(filter, cx.run.started_at, window::zone(&options)?)?;
                for part in 0..side.parts.len() {
                    let added = side.parts[part].add_filter(cx, &filter).await;
                    names.extend(added.map_err(|error| side.blame(error))?);
                }
            }
        }
        for (role, other) in [(SOURCE, TARGET), (TARGET, SOURCE)] {
            let partners: Vec<_> = sides[other].columns().cloned().collect();
            if let [only] = &mut sides[role].parts[..]
                && only.is_blank()
                && !options.has("mapping")
            {
                only.adopt(cx, partners).await?;
            }
        }
        let columns = Columns::pair_up(cx, &mut sides, &options, is_policy).await?;
        let mut policies = Policies::new(&columns, &sides, &options, is_policy)?;
        let (key, key_origin, key_note) = find_key(&columns, &sides, &options)?;
        let guessed = untyped::settle(&mut sides, &columns, &mut policies).await?;
        let window = Window::apply(cx, &mut sides, &columns, &policies, &options).await?;
        let notes = sides.iter().flat_map(|side| side.notes.clone()).chain(guessed);
        let notes = notes.chain(key_note).chain(window.as_ref().map(Window::note)).collect();
        let (cx, sides) = (Arc::clone(cx), sides.map(Arc::new));
        Ok(Self {
            cx,
            options,
            sides,
            columns,
            policies,
            key,
            key_origin,
            window,
            filtered_on,
            notes,
        })
    }

    pub fn labels(&self) -> [Option<&str>; 2] {
        self.sides.each_ref().map(|side| Some(side.label.as_str()))
    }

    /// The pair that an option names.
    pub fn pair_named(&self, name: &str, role: &str) -> Result<usize> {
        self.columns.require(name, role, self.sides.each_ref().map(|side| &**side))
    }

    pub fn pairs_named(&self, option: &str) -> Result<Vec<usize>> {
        let role = format!("{option} column");
        self.options.list(option).iter().map(|name| self.pair_named(name, &role)).collect()
    }

    /// The pairs that a check of all columns covers, and the source columns among those that have
    /// no partner.
    pub fn chosen(&self) -> Result<(Vec<usize>, Vec<String>)> {
        if self.options.has("columns") {
            let named = self.pairs_named("columns")?.into_iter();
            return Ok((
                named.filter(|pair| !self.columns.pairs[*pair].ignored).collect(),
                Vec::new(),
            ));
        }
        let pairs = self.columns.pairs.iter().enumerate().filter(|(_, pair)| !pair.ignored);
        let alone = self.columns.alone[SOURCE]
            .iter()
            .map(|index| self.sides[SOURCE].column(*index).name.clone());
        Ok((pairs.map(|(index, _)| index).collect(), alone.collect()))
    }

    /// All the chosen columns, by the key.
    pub fn whole_rows(&self) -> Result<Comparison> {
        let (pairs, unpartnered) = self.chosen()?;
        let mut comparison = self.compare(&self.key, &pairs, Use::Value)?;
        if comparison.fields.is_empty() {
            return Err(error!(
                InvalidArgument,
                "the two sides have no column in common to compare"
            )
            .with_hint("Pair their columns with mapping."));
        }
        let alone = self.columns.alone[TARGET]
            .iter()
            .map(|index| self.sides[TARGET].column(*index).name.as_str());
        if alone.len() > 0 && !self.options.has("columns") {
            comparison
                .notes
                .push(format!("not compared, being in the target only: {}", quoted_list(alone)));
        }
        Ok(Comparison { unpartnered, ..comparison })
    }

    pub fn require_key(&self, function: &str) -> Result<()> {
        match self.key.is_empty() {
            true => {
                Err(error!(InvalidArgument, "{function} needs a key, and neither table has one")
                    .with_hint("Give key."))
            }
            false => Ok(()),
        }
    }

    /// The fields are `key`, the groups, then `others`.
    pub fn compare(&self, key: &[usize], others: &[usize], purpose: Use) -> Result<Comparison> {
        let groups = self.pairs_named("group_by")?;
        let (mut pairs, mut fields) = (Vec::new(), Vec::new());
        for (chosen, purpose) in [(key, Use::Key), (&groups[..], Use::Key), (others, purpose)] {
            for pair in chosen {
                if !pairs.contains(pair) {
                    pairs.push(*pair);
                    fields.push(self.field(&self.columns.pairs[*pair], Some(*pair), purpose)?);
                }
            }
        }
        let positions = |chosen: &[usize]| {
            chosen.iter().filter_map(|pair| pairs.iter().position(|own| own == pair)).collect()
        };
        let exact = (0..fields.len()).filter(|field| !fields[*field].rule.is_approximate());
        let mut notes = self.notes.clone();
        notes.extend(rule_notes(&fields));
        if !groups.is_empty() {
            self.require_values("group_by")?;
        }
        Ok(Comparison {
            cx: Arc::clone(&self.cx),
            options: self.options.clone(),
            sides: self.sides.clone(),
            key: if key.is_empty() { exact.collect() } else { positions(key) },
            has_key: !key.is_empty(),
            groups: positions(&groups),
            unpartnered: Vec::new(),
            has_window: self.window.is_some(),
            fields,
            notes,
        })
    }

    /// `pair` is where the options for these columns are found.
    pub fn field(&self, partners: &Partners, pair: Option<usize>, purpose: Use) -> Result<Field> {
        let types =
            [SOURCE, TARGET].map(|side| &self.sides[side].column(partners.columns[side]).ty);
        let rule = self.policies.rule(types, pair, purpose);
        let rule =
            rule.map_err(|error| error.within(format_args!("column \"{}\"", partners.name)))?;
        let masked =
            [SOURCE, TARGET].iter().any(|side| self.columns.masked[*side][partners.columns[*side]]);
        Ok(Field { name: partners.name.clone(), columns: partners.columns, rule, masked })
    }

    /// Refuses `what` if either side has `egress = 'hashes'`.
    pub fn require_values(&self, what: &str) -> Result<()> {
        require_values(&self.sides, what)
    }

    /// What every check records; it adds what it saw.
    pub fn evidence(&self, check: &str) -> Evidence {
        Evidence {
            check_name: check.into(),
            source_table: self.sides[SOURCE].label.clone(),
            target_table: self.sides[TARGET].label.clone(),
            options: self.options.to_json(),
            watermark: self.window.as_ref().and_then(|window| window.watermark.clone()),
            ..Evidence::default()
        }
    }
}

pub fn require_values(sides: &[Arc<Side>; 2], what: &str) -> Result<()> {
    let refusal =
        sides.iter().find_map(|side| Some(side.blame(side.keeps_values()?.refuse_values(what))));
    refusal.map_or(Ok(()), Err)
}

/// One note for all the columns that it holds for.
fn rule_notes(fields: &[Field]) -> Vec<String> {
    let mut notes: Vec<(&String, Vec<&str>)> = Vec::new();
    for (field, note) in
        fields.iter().flat_map(|field| field.rule.notes.iter().map(move |note| (field, note)))
    {
        match notes.iter_mut().find(|(known, _)| *known == note) {
            Some((_, names)) => names.push(&field.name),
            None => notes.push((note, vec![&field.name])),
        }
    }
    notes.into_iter().map(|(note, names)| format!("{}: {note}", names.join(", "))).collect()
}

fn find_key(
    columns: &Columns,
    sides: &[Side; 2],
    options: &Options,
) -> Result<(Vec<usize>, &'static str, Option<String>)> {
    if options.has("key") && options.has("key_index") {
        return Err(error!(InvalidArgument, "key and key_index cannot both be given"));
    }
    if options.has("key") {
        let named = options
            .list("key")
            .iter()
            .map(|name| columns.require(name, "key column", sides.each_ref()));
        let key: Vec<_> = named.collect::<Result<_>>()?;
        let origin = if key.is_empty() { "none" } else { "given" };
        return Ok((key, origin, None));
    }
    let unique = || {
        sides.iter().flat_map(|side| {
            side.indexes().iter().filter(|i| i.unique).map(move |index| (side, index))
        })
    };
    let pairs_of = |(side, index): &(&Side, &concord_connectors::Index), may_be_ignored: bool| {
        let pair_of = |name: &String| {
            let is_it = |pair: &Partners| side.column(pair.columns[side.role]).name == *name;
            columns.pairs.iter().position(|pair| is_it(pair) && (may_be_ignored || !pair.ignored))
        };
        index.columns.iter().map(pair_of).collect::<Option<Vec<_>>>()
    };
    if let Some(name) = options.text("key_index") {
        let found =
            unique().find(|(_, index)| index.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
                error!(UndefinedObject, "neither table has a unique index \"{name}\"")
                    .suggesting(name, unique().map(|(_, index)| index.name.as_str()))
            })?;
        let unpaired =
            || error!(UndefinedColumn, "a column of index \"{name}\" is not on both sides");
        return Ok((pairs_of(&found, true).ok_or_else(unpaired)?, "index", None));
    }
    let mut candidates: Vec<_> = unique().collect();
    candidates.sort_by_key(|(side, index)| (!index.primary, side.role, index.columns.len()));
    let usable =
        candidates.iter().find_map(|candidate| Some((pairs_of(candidate, false)?, candidate)));
    Ok(match usable {
        Some((key, (_, index))) if index.primary => (key, "primary key", None),
        Some((key, (side, index))) => (
            key,
            "index",
            Some(format!("the key is the {}'s unique index \"{}\"", ROLES[side.role], index.name)),
        ),
        None => (Vec::new(), "none", None),
    })
}

impl Comparison {
    pub async fn pin(&self) -> Result<[Access; 2]> {
        Access::pin(&self.cx, &self.sides).await
    }

    pub fn unmasked(&self) -> Self {
        let mut unmasked = self.clone();
        unmasked.fields.iter_mut().for_each(|field| field.masked = false);
        unmasked
    }

    /// How one shard's column of a field is read.
    pub fn reading(&self, field: usize, side: usize, part: usize) -> Reading {
        let field = &self.fields[field];
        let ty = self.sides[side].parts[part].column(field.columns[side]).ty.clone();
        Reading { ty, ..field.rule.readings[side].clone() }
    }

    /// The same for every field.
    pub fn readings(&self, side: usize, part: usize) -> Vec<Reading> {
        (0..self.fields.len()).map(|field| self.reading(field, side, part)).collect()
    }

    pub fn columns_of(&self, fields: &[usize], side: usize) -> Vec<usize> {
        fields.iter().map(|field| self.fields[*field].columns[side]).collect()
    }

    pub fn key_names(&self) -> Option<String> {
        let names: Vec<_> =
            self.key.iter().map(|field| self.fields[*field].name.as_str()).collect();
        self.has_key.then(|| names.join(", "))
    }

    /// `values` has one for each field. A row with no key is shown whole.
    pub fn row_key(&self, side: usize, values: &[Value<'_>]) -> String {
        let shown = self.fields.iter().zip(values).enumerate();
        let shown = shown.filter(|(at, _)| !self.has_key || self.key.contains(at));
        json_object(
            shown.map(|(_, (field, value))| {
                (field.name.as_str(), field.to_json(side, value.clone()))
            }),
        )
    }

    /// Runs `name` with what a hint calls a field's columns.
    pub fn with_names<T>(&self, field: &Field, name: impl FnOnce(Names<'_>) -> T) -> T {
        let source = &self.sides[SOURCE].parts[0];
        let own = &source.column(field.columns[SOURCE]).name;
        let is_plain = own.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let sql = match source.output(field.columns[SOURCE]) {
            _ if is_plain && source.local().is_some() => own.clone(),
            Some(output) => output.sql,
            None => concord_dialects::quote_with('"', own),
        };
        let target_column = &self.sides[TARGET].column(field.columns[TARGET]).name;
        name(Names { column: &field.name, source_sql: &sql, target_column })
    }
}

impl Field {
    /// A value as its side holds it.
    pub fn show(&self, side: usize, value: &Value<'_>) -> Option<String> {
        if self.masked { Some(MASK.into()) } else { value.display(&self.rule.readings[side].ty) }
    }

    /// A value in the form that both sides share.
    pub fn show_common(&self, side: usize, value: Value<'_>) -> Option<String> {
        let (value, ty) = self.common(side, value);
        if self.masked { Some(MASK.into()) } else { value.display(&ty) }
    }

    pub fn to_json(&self, side: usize, value: Value<'_>) -> String {
        let (value, ty) = self.common(side, value);
        if self.masked { format!("\"{MASK}\"") } else { value.to_json(&ty) }
    }

    /// Text keeps its case and spaces; the rest is spelled alike whichever side it is from.
    fn common<'a>(&self, side: usize, value: Value<'a>) -> (Value<'a>, concord_canon::ColumnType) {
        let reading = &self.rule.readings[side];
        let plain =
            Reading { trim: false, fold_case: false, empty_is_null: false, ..reading.clone() };
        let zoned = self.rule.readings.iter().any(|own| {
            own.zone != concord_canon::Zone::UTC
                || matches!(own.ty.kind, concord_canon::Kind::Timestamp { zoned: true, .. })
        });
        let value = match plain.read(value) {
            Value::Timestamp { nanos, zoned: own } => {
                Value::Timestamp { nanos, zoned: own || zoned }
            }
            Value::Number(digit) if reading.form == concord_canon::Form::Boolean => {
                Value::parse(digit, reading.form.kind())
            }
            other => other,
        };
        (value, concord_canon::ColumnType::new(reading.form.kind(), ""))
    }
}
