//! Cuts a table into slices in the order of its own unique index, on as many columns as it takes.
//!
//! Invariant: each cut lies beyond the last by the very comparisons that the slices then make, so
//! every row is in just one slice, whatever the collation.

use concord_canon::{Kind, Value};
use concord_error::Result;
use concord_federation::{Condition, Disclosure, Output, RemoteQuery};

use crate::bind::{Fields, Mask};
use crate::retry::Retry;
use crate::side::{PinnedPart, cells_of};

/// How many rows from a cut on are tried, for one whose key can be written as a constant.
const CANDIDATES: u64 = 100;

/// The leading columns of an index, by which a table can be cut.
pub struct CutKey {
    /// All the rows of the table.
    table: RemoteQuery,
    columns: Vec<Output>,
    mask: Mask,
}

/// A constant for each column of a [`CutKey`].
pub type Cut = Vec<String>;

/// Whether the rows that equal a cut count towards the distance to the next.
#[derive(Clone, Copy)]
pub enum Start {
    AtCut,
    AfterCut,
}

impl CutKey {
    /// `None` for a part that has no such index, or no snapshot that would be the shorter for it.
    pub fn find(pinned: &PinnedPart, fields: &Fields) -> Option<Self> {
        let part = &pinned.part;
        let query = part.remote()?;
        pinned.connections.snapshot(&query.source)?;
        if !fields.has_key || !part.is_on_a_server() || !pinned.side.may_disclose(Disclosure::Key) {
            return None;
        }
        let field_named = |name: &String| {
            let field = fields.iter().find(|field| field.column(part).name == *name)?;
            let output = field.output(part)?;
            let ty = &output.column.ty;
            let is_ordered = ty.kind.is_whole()
                || matches!(ty.kind, Kind::Date | Kind::Uuid | Kind::Text { padded: false, .. });
            let is_stored = output.sql == query.dialect.quote_name(name)
                && output.operand(&*query.dialect) == output.sql;
            (is_ordered && is_stored && !ty.loose && !output.column.nullable)
                .then_some((output, field.mask))
        };
        let mut indexes: Vec<_> = part.table()?.indexes.iter().filter(|i| i.unique).collect();
        indexes.sort_by_key(|index| !index.primary);
        let mut leading = indexes.iter().find_map(|index| {
            let leading: Vec<_> = index.columns.iter().map_while(field_named).collect();
            (!leading.is_empty()).then_some(leading)
        })?;
        // Two texts may be equal though they are spelled differently, so none can lead another column.
        let is_text =
            |(output, _): &(Output, Mask)| matches!(output.column.ty.kind, Kind::Text { .. });
        leading.truncate(leading.iter().position(is_text).map_or(usize::MAX, |at| at + 1));
        let mask = leading.iter().map(|(_, mask)| *mask).collect();
        let columns: Vec<_> = leading.into_iter().map(|(output, _)| output).collect();
        Some(Self::new(query, columns, mask))
    }

    pub fn new(query: &RemoteQuery, columns: Vec<Output>, mask: Mask) -> Self {
        let table = RemoteQuery { filters: Vec::new(), ..query.selecting(columns.clone()) };
        Self { table, columns, mask }
    }

    /// A condition for each slice of about this many rows. There are none if it would be just one.
    pub async fn slices(&self, pinned: &PinnedPart, rows: u64) -> Result<Vec<Condition>> {
        let mut retry = Retry::start();
        let mut cuts = Vec::<Cut>::new();
        while let Some(cut) = self.next_cut(pinned, cuts.last(), rows, &mut retry).await?
            && cuts.last() != Some(&cut)
        {
            cuts.push(cut);
        }
        let names: Vec<_> = self.columns.iter().map(|column| column.sql.as_str()).collect();
        let first = cuts.first().map(|cut| below(&names, cut));
        let inner = cuts.windows(2).map(|ends| between(&names, &ends[0], &ends[1]));
        let last = cuts.last().map(|cut| from(&names, cut));
        Ok(first.into_iter().chain(inner).chain(last).map(|sql| self.mask.condition(sql)).collect())
    }

    /// The queries to try in turn for the keys that lie this many `rows` beyond the `last` cut. They
    /// look among the rows that share the most leading columns with it, and then fewer, so each is
    /// one seek in the index.
    pub fn queries(&self, last: Option<&Cut>, start: Start, rows: u64) -> Vec<RemoteQuery> {
        let order: Vec<_> = self.columns.iter().map(|key| format!("{} ASC", key.sql)).collect();
        let depths = if last.is_some() { self.columns.len() } else { 1 };
        let query = |shared: usize| {
            let mut query = self.table.clone();
            for (at, constant) in last.into_iter().flatten().enumerate().take(shared + 1) {
                let sign = match start {
                    _ if at < shared => "=",
                    Start::AtCut if at + 1 == depths => ">=",
                    _ => ">",
                };
                let condition = format!("{} {sign} {constant}", self.columns[at].sql);
                query.filters.push(self.mask.condition(condition));
            }
            query.order_by = Some(order.join(", "));
            query.offset = rows;
            query.limit = Some(CANDIDATES);
            query
        };
        (0..depths).rev().map(query).collect()
    }

    async fn next_cut(
        &self,
        pinned: &PinnedPart,
        last: Option<&Cut>,
        rows: u64,
        retry: &mut Retry,
    ) -> Result<Option<Cut>> {
        for query in self.queries(last, Start::AfterCut, rows) {
            for batch in pinned.fetch_with_retries(&pinned.connections, &query, retry).await? {
                let cells = cells_of(&batch)?;
                let cut_at = |row: usize| {
                    let typed = cells.iter().zip(&self.columns);
                    let constants = typed
                        .map(|(cells, key)| self.constant(&cells.value(row, &key.column.ty), key));
                    constants.collect::<Option<Cut>>()
                };
                if let Some(cut) = (0..batch.num_rows()).find_map(cut_at) {
                    return Ok(Some(cut));
                }
            }
        }
        Ok(None)
    }

    fn constant(&self, value: &Value<'_>, key: &Output) -> Option<String> {
        // Other text may not compare with the column's character set.
        let is_plain = |byte: u8| byte.is_ascii_graphic() || byte == b' ';
        let is_known = !matches!(value, Value::Unparsed(_));
        let text = value.text().filter(|text| is_known && !text.is_empty())?;
        text.bytes().all(is_plain).then(|| self.table.dialect.literal(value, &key.column.ty))?
    }
}

/// The rows from a cut on.
pub fn from(names: &[&str], cut: &[String]) -> String {
    let (key, at) = (names[0], &cut[0]);
    match names.len() {
        1 => format!("{key} >= {at}"),
        _ => format!("({key} > {at} OR ({key} = {at} AND {}))", from(&names[1..], &cut[1..])),
    }
}

/// The rows before a cut.
pub fn below(names: &[&str], cut: &[String]) -> String {
    let (key, at) = (names[0], &cut[0]);
    match names.len() {
        1 => format!("{key} < {at}"),
        _ => format!("({key} < {at} OR ({key} = {at} AND {}))", below(&names[1..], &cut[1..])),
    }
}

/// The rows from one cut on and before a later one, in a form that an index serves.
pub fn between(names: &[&str], start: &[String], end: &[String]) -> String {
    let (key, low, high) = (names[0], &start[0], &end[0]);
    let rest = &names[1..];
    if rest.is_empty() {
        return format!("({key} >= {low} AND {key} < {high})");
    }
    if low == high {
        return format!("({key} = {low} AND {})", between(rest, &start[1..], &end[1..]));
    }
    let tail = from(rest, &start[1..]);
    let head = below(rest, &end[1..]);
    format!(
        "(({key} = {low} AND {tail}) OR ({key} > {low} AND {key} < {high}) OR ({key} = {high} AND {head}))"
    )
}
