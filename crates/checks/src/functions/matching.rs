//! Pairs up the tables of two schemas or two sources, from metadata that is fetched in bulk.

use std::collections::HashSet;
use std::sync::Arc;

use concord_canon::{PerSide, Role, SOURCE, TARGET};
use concord_connectors::TableInfo;
use concord_error::{Error, Result, error};
use concord_federation::Source;
use concord_federation::names::{self, Pattern};

use crate::account::Account;
use crate::bind::{Bound, Columns, Naming, ignore_hidden_columns};
use crate::context::{Call, Context};
use crate::note::Note;
use crate::options::{
    ACCEPT, FunctionName, IGNORE_TABLES, INFER_KEY, INVALID_PAIRS, Names, Opt, Options, Pair,
    TABLE_MAPPING, TABLES, UNMATCHED_TABLES,
};
use crate::side::{Opener, Side, in_role};

/// A table of either side, with its partner if it has one.
pub struct Match {
    pub tables: PerSide<Option<Table>>,
    pub saved: Option<Pair>,
    /// Why it has no partner, when there was more than one candidate.
    pub problem: Option<Error>,
    /// By `ignore_tables`.
    pub is_ignored: bool,
    /// It is a view on each side that has it, and was not asked for, so its rows are not compared.
    is_only_a_view: bool,
}

#[derive(Clone)]
pub struct Table {
    pub label: String,
    pub info: Arc<TableInfo>,
    pub source: Arc<Source>,
}

/// A source, and those of its schemas that are compared. The first is the named or default one.
struct Scope {
    source: Arc<Source>,
    schemas: Vec<String>,
    is_whole_source: bool,
}

pub struct Matching {
    pub matches: Vec<Match>,
    /// Those that `ignore_tables` leaves out.
    pub ignored: Vec<Match>,
    /// The views whose rows are not compared.
    pub views: Vec<Match>,
    pub schemas: Schemas,
    /// How many pairs may be checked at once.
    pub parallelism: usize,
}

/// The schemas that are compared.
pub struct Schemas {
    pub sources: PerSide<Arc<Source>>,
    /// Each with its partner, if it has one.
    pub pairs: Vec<PerSide<Option<String>>>,
    pub are_whole_sources: bool,
}

impl Matching {
    /// Pairs the tables of the two schemas or sources that a call names.
    pub async fn find(call: &Call) -> Result<Self> {
        let of_side = |role| move |error| in_role(role, error);
        let (source, target) = futures::join!(
            Scope::named(&call.cx, &call.sides[0]),
            Scope::named(&call.cx, &call.sides[1])
        );
        let mut scopes = [source.map_err(of_side(SOURCE))?, target.map_err(of_side(TARGET))?];
        if !scopes.iter().all(|scope| scope.is_whole_source) {
            for scope in &mut scopes {
                scope.schemas.truncate(1);
                scope.is_whole_source = false;
            }
        }
        let asked_for = call.options.get(TABLES);
        let mut matches = Vec::new();
        let mut fitted = vec![false; asked_for.len()];
        let mut pairs = Vec::new();
        for schemas in schema_pairs(&scopes)? {
            pairs.push(schemas.map(|schema| schema.map(String::from)));
            let (source, target) = futures::join!(
                scopes[SOURCE].tables(schemas[SOURCE]),
                scopes[TARGET].tables(schemas[TARGET])
            );
            let tables = [source.map_err(of_side(SOURCE))?, target.map_err(of_side(TARGET))?];
            matches.extend(pair_up(call, tables, &mut fitted).await?);
        }
        if let Some((name, _)) = asked_for.iter().zip(fitted).find(|(_, has_fitted)| !has_fitted) {
            return Err(error!(UndefinedTable, "tables: neither side has a table \"{name}\""));
        }
        let (views, matches): (Vec<_>, Vec<_>) =
            matches.into_iter().partition(|found| found.is_only_a_view);
        let (ignored, matches): (Vec<_>, Vec<_>) =
            matches.into_iter().partition(|found| found.is_ignored);
        if matches.is_empty() {
            return Err(error!(
                UndefinedTable,
                "there is no table to check in \"{}\" or \"{}\"",
                call.sides[0].concat(),
                call.sides[1].concat()
            ));
        }
        let caps = scopes.each_ref().map(|scope| scope.source.max_connections);
        let schemas = Schemas {
            are_whole_sources: scopes[SOURCE].is_whole_source,
            sources: scopes.map(|scope| scope.source),
            pairs,
        };
        Ok(Self { matches, ignored, views, schemas, parallelism: caps[SOURCE].min(caps[TARGET]) })
    }
}

/// Whether a function that takes two tables or two schemas is sure to have been given schemas.
pub fn is_of_many_tables(call: &Call) -> bool {
    let Call { cx, sides, options } = call;
    let is_source = |side: &Vec<String>| match &names::split(&side.join(","))[..] {
        [name] => cx.resolver.sources().find(name).is_ok(),
        _ => false,
    };
    sides.iter().any(is_source)
        || options.has(TABLES)
        || options.has(IGNORE_TABLES)
        || options.has(TABLE_MAPPING)
        || options.has(UNMATCHED_TABLES)
        || options.has(INVALID_PAIRS)
}

impl Scope {
    async fn named(cx: &Context, names: &[String]) -> Result<Self> {
        let path = names::split(&names.join(","));
        let (source, schema) = match &path[..] {
            [source] => (cx.resolver.sources().find(source)?, None),
            [source, schema] => (cx.resolver.sources().find(source)?, Some(schema.as_str())),
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "\"{}\" is not a source or source.schema",
                    names.join(", ")
                ));
            }
        };
        let entries = source.list_tables().await?;
        let first = source.find_schema(schema, &entries).await?;
        let is_known = entries.iter().any(|entry| entry.schema == first)
            || source.default_schema().await?.as_ref() == Some(&first);
        if !is_known && source.describe_schema(&first).await?.is_empty() {
            return Err(error!(
                UndefinedObject,
                "schema \"{}\" does not exist, or has no tables",
                path.join(".")
            )
            .suggesting(&first, entries.iter().map(|entry| entry.schema.as_str())));
        }
        let others = entries.into_iter().map(|entry| entry.schema).filter(|other| *other != first);
        let mut schemas: Vec<_> = [first.clone()].into_iter().chain(others).collect();
        schemas.dedup();
        Ok(Self { source, schemas, is_whole_source: schema.is_none() })
    }

    async fn tables(&self, schema: Option<&str>) -> Result<Vec<Table>> {
        let Some(schema) = schema else { return Ok(Vec::new()) };
        let source = &self.source;
        let default = source.default_schema().await?;
        let table = |info: TableInfo| Table {
            label: crate::side::label_of(source, default.as_deref(), &info),
            info: Arc::new(info),
            source: Arc::clone(source),
        };
        let is_wanted = |info: &TableInfo| !(info.is_partition && self.is_whole_source);
        let mut tables: Vec<_> = source
            .describe_schema(schema)
            .await?
            .into_iter()
            .filter(is_wanted)
            .map(table)
            .collect();
        tables.sort_by(|a, b| a.label.cmp(&b.label));
        Ok(tables)
    }
}

/// The first schemas go together whatever their names, and the others by name.
fn schema_pairs(scopes: &PerSide<Scope>) -> Result<Vec<PerSide<Option<&str>>>> {
    let [left, right] = scopes
        .each_ref()
        .map(|scope| scope.schemas[1..].iter().map(String::as_str).collect::<Vec<_>>());
    let mut pairs = vec![scopes.each_ref().map(|scope| Some(scope.schemas[0].as_str()))];
    for (name, partner) in left.iter().zip(names::pair_up(&left, &right, "schema")) {
        pairs.push([Some(name), partner?.map(|index| right[index])]);
    }
    let alone: Vec<_> = right
        .iter()
        .filter(|name| !pairs.iter().any(|pair| pair[TARGET] == Some(**name)))
        .collect();
    pairs.extend(alone.into_iter().map(|name| [None, Some(*name)]));
    Ok(pairs)
}

/// `* = RAW_*`: each `*` on the right stands for what the one on the left matched.
struct Renaming<'a>(Vec<(Pattern, &'a str)>);

impl<'a> Renaming<'a> {
    fn new(items: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        items.map(|(from, to)| Ok((Pattern::new(from)?, to))).collect::<Result<_>>().map(Self)
    }

    /// A whole name wins over a pattern, and else the first that fits.
    fn apply(&self, name: &str) -> String {
        let fitting = self.0.iter().filter_map(|(from, to)| Some((from.captures(name)?, to)));
        let Some((parts, to)) = fitting.min_by_key(|(parts, _)| !parts.is_empty()) else {
            return name.into();
        };
        let fillers = parts.into_iter().chain(std::iter::repeat(""));
        let pieces: Vec<_> =
            to.split('*').zip(fillers).flat_map(|(piece, filler)| [piece, filler]).collect();
        pieces[..pieces.len() - 1].concat()
    }
}

/// Gives the name that `table_mapping` has for a table of the source.
pub fn renaming(options: &Options) -> Result<impl Fn(&str) -> String> {
    let renaming = Renaming::new(options.get(TABLE_MAPPING)?.into_iter())?;
    Ok(move |name: &str| renaming.apply(name))
}

/// Marks in `fitted` the items of the option `tables` that name a table here.
async fn pair_up(
    call: &Call,
    [sources, targets]: PerSide<Vec<Table>>,
    fitted: &mut [bool],
) -> Result<Vec<Match>> {
    let options = &call.options;
    let known: Vec<_> =
        sources.iter().chain(&targets).map(|table| table.info.entry.name.clone()).collect();
    let pickers = |option: Opt<Names>| {
        let pickers = options
            .get(option)
            .iter()
            .map(|name| names::picker(name, known.iter().map(String::as_str)));
        pickers.collect::<Result<Vec<_>>>()
    };
    let only = pickers(TABLES)?;
    let ignored = pickers(IGNORE_TABLES)?;
    let mapping = options.get(TABLE_MAPPING)?;
    let forward = Renaming::new(mapping.iter().copied())?;
    let backward = Renaming::new(mapping.iter().map(|(from, to)| (*to, *from)))?;

    let mut saved = vec![Vec::new(); sources.len()];
    for pair in call.cx.resolver.pairs() {
        if let Some(source) = find(&pair.source, &sources).await?
            && let Some(target) = find(&pair.target, &targets).await?
        {
            saved[source].push((Some(pair), Ok(Some(target))));
        }
    }
    let wanted = |(table, saved): (&Table, &Vec<(_, Result<Option<usize>>)>)| match saved.first() {
        Some((_, Ok(Some(target)))) => targets[*target].info.entry.name.clone(),
        _ => forward.apply(&table.info.entry.name),
    };
    let wanted: Vec<_> = sources.iter().zip(&saved).map(wanted).collect();
    let available: Vec<_> = targets.iter().map(|table| table.info.entry.name.as_str()).collect();
    let is_led = |at: usize| !saved[at].is_empty() || wanted[at] != sources[at].info.entry.name;
    let partners = partners_of(&wanted, is_led, &available);
    let is_listed = |name: &str| ignored.iter().any(|fits| fits(name));
    let ignored_sources: Vec<_> = sources
        .iter()
        .map(|table| table.info.entry.name.clone())
        .filter(|name| is_listed(name))
        .collect();

    let mut matches = Vec::new();
    let mut is_taken = vec![false; targets.len()];
    for ((source, saved), by_name) in sources.into_iter().zip(saved).zip(partners) {
        for (saved, partner) in if saved.is_empty() { vec![(None, by_name)] } else { saved } {
            let target = partner.clone().ok().flatten().inspect(|at| is_taken[*at] = true);
            let tables = [Some(source.clone()), target.map(|at| targets[at].clone())];
            matches.push(Match {
                tables,
                saved,
                problem: partner.err(),
                is_ignored: false,
                is_only_a_view: false,
            });
        }
    }
    for (target, _) in targets.into_iter().zip(is_taken).filter(|(_, is_taken)| !is_taken) {
        matches.push(Match {
            tables: [None, Some(target)],
            saved: None,
            problem: None,
            is_ignored: false,
            is_only_a_view: false,
        });
    }
    matches.retain_mut(|found| {
        let entries = || found.tables.iter().flatten().map(|table| &table.info.entry);
        let unmapped =
            found.tables[TARGET].as_ref().map(|table| backward.apply(&table.info.entry.name));
        let names = || entries().map(|entry| entry.name.as_str()).chain(unmapped.as_deref());
        let mut is_asked_for = false;
        for (_, has_fitted) in only.iter().zip(&mut *fitted).filter(|(fits, _)| names().any(fits)) {
            (is_asked_for, *has_fitted) = (true, true);
        }
        // A view holds no data of its table, so it counts only beside a table or when it is asked for.
        let holds_data = found.saved.is_some() || entries().any(|entry| !entry.is_view);
        // A name means the source's table first, and not a namesake that another is paired with.
        let [source, target] =
            found.tables.each_ref().map(|table| table.as_ref().map(|table| &table.info.entry.name));
        let means_another = |name: &str| {
            source.is_some()
                && matches!(
                    names::find(name, ignored_sources.iter().map(String::as_str), "table"),
                    Ok(Some(_))
                )
        };
        let is_ignored = source.is_some_and(|name| is_listed(name))
            || target.is_some_and(|name| is_listed(name) && !means_another(name));
        found.is_ignored = is_ignored;
        found.is_only_a_view = !is_asked_for && !holds_data;
        is_asked_for || only.is_empty()
    });
    Ok(matches)
}

/// The place of each wanted name among the available. The tables that a pair or a mapping has led to
/// a name choose first.
fn partners_of(
    wanted: &[String],
    is_led: impl Fn(usize) -> bool,
    available: &[&str],
) -> Vec<Result<Option<usize>>> {
    let (mut partners, mut free) =
        (vec![Ok(None); wanted.len()], Vec::from_iter(0..available.len()));
    for led in [true, false] {
        let choosers: Vec<_> = (0..wanted.len()).filter(|at| is_led(*at) == led).collect();
        let names: Vec<_> = choosers.iter().map(|at| wanted[*at].as_str()).collect();
        let offered: Vec<_> = free.iter().map(|at| available[*at]).collect();
        for (at, partner) in choosers.into_iter().zip(names::pair_up(&names, &offered, "table")) {
            partners[at] = partner.map(|place| place.map(|place| free[place]));
        }
        let taken: HashSet<_> = partners.iter().flatten().flatten().collect();
        free.retain(|at| !taken.contains(at));
    }
    partners
}

/// The table that a side of a saved pair names, if it is one of these, which share a schema.
async fn find(name: &str, tables: &[Table]) -> Result<Option<usize>> {
    let (path, Some(first)) = (names::split(name), tables.first()) else { return Ok(None) };
    let default = first.source.default_schema().await?.unwrap_or_default();
    let (source, schema, table) = match &path[..] {
        [source, table] => (source, &default, table),
        [source, schema, table] => (source, schema, table),
        _ => return Ok(None),
    };
    let is_here = source.eq_ignore_ascii_case(first.source.name())
        && schema.eq_ignore_ascii_case(&first.info.entry.schema);
    Ok(names::find(table, tables.iter().map(|table| table.info.entry.name.as_str()), "table")
        .ok()
        .flatten()
        .filter(|_| is_here))
}

impl Match {
    pub fn labels(&self) -> PerSide<Option<&str>> {
        self.tables.each_ref().map(|table| Some(table.as_ref()?.label.as_str()))
    }

    /// The account of a table that is on one side only.
    pub fn absence(&self) -> Option<Account> {
        let lacking = Role::BOTH.into_iter().find(|role| self.tables[*role].is_none())?;
        let name = self.labels()[lacking.other()]?.into();
        self.problem.is_none().then_some(Account::LoneTable { name, lacking })
    }

    /// The account of two tables that are not to be checked, or cannot be.
    pub fn unchecked(&self) -> Option<Account> {
        match self.saved.as_ref().filter(|pair| !pair.enabled) {
            _ if self.is_ignored => Some(Account::IgnoredTable),
            Some(pair) => Some(Account::DisabledPair(pair.name.clone())),
            None => self.absence(),
        }
    }

    /// Binds the two tables under the call's options and then the saved pair's.
    pub async fn bind(
        &self,
        cx: &Arc<Context>,
        of_call: &Options,
        function: FunctionName,
    ) -> Result<Bound> {
        let [Some(source), Some(target)] = &self.tables else {
            let no_partner = || error!(UndefinedTable, "the table has no partner");
            return Err(self.problem.clone().unwrap_or_else(no_partner));
        };
        let of_pair =
            self.saved.as_ref().map(Pair::checked_options).transpose()?.unwrap_or_default();
        let options = of_call.overlaid(&of_pair.clone().for_function(function));
        let describes_only =
            (function == FunctionName::Pairs && !options.get(INFER_KEY)) || cx.is_dry_run();
        let open = |role: Role, partner| {
            [source, target][role].open(Opener {
                cx,
                role,
                options: &options,
                describes_only,
                partner,
            })
        };
        let mut sides = Side::open_both(&options, open).await?;
        if self.saved.is_some() {
            // The call's options may name columns that these tables lack. Their table pair's may not.
            Columns::pair_up(cx, &mut sides.clone(), &of_pair, Naming::Strict).await?;
            ignore_hidden_columns(&mut sides, &of_pair, Naming::Strict);
        }
        let mut bound = Bound::new(cx, sides, options, Naming::Lenient).await?;
        bound.shares_accept_list = !of_pair.has(ACCEPT);
        if let Some(pair) = &self.saved {
            let options = of_pair.for_function(function).to_sql();
            bound.add_note(Note::Pair { name: pair.name.clone(), options });
        }
        bound.whole_rows()?;
        Ok(bound)
    }
}

impl Table {
    async fn open(&self, opener: Opener<'_>) -> Result<Side> {
        opener.described(&self.label, &self.source, Arc::clone(&self.info)).await
    }
}
