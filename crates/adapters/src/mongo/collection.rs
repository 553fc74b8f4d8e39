//! A collection as a table.

use std::sync::Arc;

use async_stream::try_stream;
use concord_connectors::{Batches, Index, TableEntry, TableInfo};
use concord_error::{Error, ErrorKind, Result, error};
use concord_federation::adapter::{Dataset, Held, Scan};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction;
use futures::future::BoxFuture;
use mongodb::bson::{Bson, Document, doc};
use mongodb::options::FindOptions;

use super::decode::{self, is_plain};
use super::query::Translator;
use super::reading::{AsOf, Reading};
use super::survey::Survey;
use super::{SampleSize, Server};
use crate::documents::{Layout, Rows, counted_rows};

const SAMPLE_SIZE: u32 = 1000;
const DOCUMENTS_TO_DESCRIBE: u32 = 100;
/// Past this, a pass just to find the fields costs too much, and a check may outlast the five
/// minutes for which a server keeps a snapshot.
const LARGE: u64 = 2_000_000;

#[derive(Debug, Clone)]
pub struct Collection {
    server: Server,
    info: TableInfo,
    layout: Arc<Layout>,
    /// The layout is of every document, not of a sample.
    is_complete: bool,
    has_simple_collation: bool,
    own_filters: Vec<Document>,
    as_of: AsOf,
}

impl Collection {
    pub(super) async fn open(
        server: &Server,
        entry: &TableEntry,
        describes_only: bool,
    ) -> Result<Self> {
        let mut reading = Reading::start(server, entry, AsOf::Latest).await?;
        let list = doc! { "listCollections": 1, "filter": { "name": &entry.name } };
        let described = if_allowed(server.ask(&entry.schema, list).await)?.pop();
        // A time series is a view in all but name.
        let is_computed = entry.is_view
            || described.as_ref().is_some_and(|own| own.get_str("type").ok() == Some("timeseries"));
        let estimate = if is_computed { None } else { Some(reading.estimate().await?) };
        let (size, wants_all) = match server.sample_size {
            _ if describes_only => (DOCUMENTS_TO_DESCRIBE, false),
            SampleSize::Auto => (SAMPLE_SIZE, estimate.is_none_or(|count| count <= LARGE)),
            SampleSize::All => (SAMPLE_SIZE, true),
            SampleSize::Ends(size) => (size, false),
        };
        let mut survey = Survey::sample(&mut reading, size, is_computed).await?;
        if wants_all {
            survey.complete(&mut reading).await?;
        }
        let estimate = estimate.or(survey.is_empty.then_some(0));
        let layout = Layout::new(survey.shape);
        let mut info =
            TableInfo { estimated_rows: estimate, ..layout.table(entry, &["_id".into()]) };
        if !is_computed {
            let indexes = server.ask(&entry.schema, doc! { "listIndexes": &entry.name }).await;
            info.indexes.extend(if_allowed(indexes)?.iter().filter_map(|own| index(own, &layout)));
        }
        if !survey.is_complete && !describes_only {
            info.warnings.push(format!(
                "its fields are those of {size} documents at each end; any other is an error"
            ));
        }
        let options = described.as_ref().and_then(|own| own.get_document("options").ok());
        Ok(Self {
            server: server.clone(),
            info,
            layout: Arc::new(layout),
            is_complete: survey.is_complete,
            has_simple_collation: options.is_some_and(|own| !own.contains_key("collation")),
            own_filters: Vec::new(),
            as_of: AsOf::Latest,
        })
    }

    fn translator(&self) -> Translator<'_> {
        Translator { layout: &self.layout, has_simple_collation: self.has_simple_collation }
    }

    fn filter(&self, scan: &Scan) -> Document {
        let translator = self.translator();
        let translate = |term| match self.is_complete {
            true => translator.condition(term),
            false => translator.cautious_condition(term),
        };
        let terms = scan.filters.iter().flat_map(split_conjunction).filter_map(translate);
        let mut terms: Vec<_> = self.own_filters.iter().cloned().chain(terms).collect();
        if terms.len() > 1 {
            doc! { "$and": terms }
        } else {
            terms.pop().unwrap_or_default()
        }
    }

    /// It names the fields to leave out, so that one that nobody has seen still comes. `_id` stays,
    /// for errors to name.
    fn projection(&self, scan: &Scan) -> Document {
        let places = &self.layout.places;
        let is_wanted = |name: &String| {
            name == "_id" || scan.columns.iter().any(|column| places[*column].path[0] == *name)
        };
        let fields = places.iter().filter(|place| place.parent.is_none());
        let unwanted = fields.map(|place| &place.path[0]).filter(|name| !is_wanted(name));
        unwanted.filter(|name| is_plain(name)).map(|name| (name.clone(), Bson::Int32(0))).collect()
    }

    /// Says what to do about a field or a type that the layout has no room for.
    fn advise(&self, error: Error) -> Error {
        match error.kind {
            ErrorKind::DataChanged if self.is_complete => {
                error.with_hint("It was written after the fields had been listed. Try again.")
            }
            ErrorKind::DataChanged => Error { kind: ErrorKind::InvalidData, ..error }
                .with_hint("The columns came from a sample. Give the source sample_size = 'all'."),
            _ => error,
        }
    }
}

/// A login that may read a collection need not be allowed to describe it.
fn if_allowed(answer: Result<Vec<Document>>) -> Result<Vec<Document>> {
    answer.or_else(|error| match error.kind {
        ErrorKind::PermissionDenied => Ok(Vec::new()),
        _ => Err(error),
    })
}

/// An index over plain fields and all the documents, other than that of `_id`.
fn index(described: &Document, layout: &Layout) -> Option<Index> {
    let (name, keys) = (described.get_str("name").ok()?, described.get_document("key").ok()?);
    let is_set = |flag| described.get_bool(flag).unwrap_or(false);
    let is_usable = name != "_id_"
        && !is_set("sparse")
        && !described.contains_key("partialFilterExpression")
        && keys
            .iter()
            .all(|(field, order)| layout.find(field).is_some() && order.as_str().is_none());
    let columns = keys.keys().cloned().collect();
    is_usable.then(|| Index {
        name: name.into(),
        columns,
        unique: is_set("unique"),
        primary: false,
    })
}

impl Dataset for Collection {
    fn info(&self) -> &TableInfo {
        &self.info
    }

    fn parent(&self, column: usize) -> Option<usize> {
        self.layout.places[column].parent
    }

    fn pin(self: Arc<Self>) -> BoxFuture<'static, Result<Option<Held>>> {
        Box::pin(async move {
            let is_small = self.info.estimated_rows.is_some_and(|count| count <= LARGE);
            if !self.server.snapshot.unwrap_or(is_small) {
                return Ok(None);
            }
            let mut reading =
                Reading::start(&self.server, &self.info.entry, AsOf::NewSnapshot).await?;
            let mut first = FindOptions::default();
            (first.limit, first.projection) = (Some(1), Some(doc! { "_id": 1 }));
            match reading.find(doc! {}, first).await {
                // A server that stands alone has no snapshots, nor has one before 5.0.
                Err(error) if error.kind == ErrorKind::Source && self.server.snapshot.is_none() => {
                }
                answer => answer?,
            }
            let Some(time) = reading.snapshot() else {
                return Ok(None);
            };
            let pinned = Self { as_of: AsOf::Snapshot(time), ..Self::clone(&self) };
            Ok(Some((
                Arc::new(pinned) as Arc<dyn Dataset>,
                format!("cluster time {}.{}", time.time, time.increment),
            )))
        })
    }

    fn with_own_filter<'a>(
        &'a self,
        text: &'a str,
    ) -> BoxFuture<'a, Result<Option<Arc<dyn Dataset>>>> {
        Box::pin(async move {
            if !text.trim_start().starts_with('{') {
                return Ok(None);
            }
            let filter = serde_json::from_str(text).map_err(|cause| {
                error!(Syntax, "filter is not a query in Extended JSON: {cause}")
                    .with_hint("Put every name in double quotes, as in {\"qty\": {\"$gt\": 5}}.")
            })?;
            let mut filtered = self.clone();
            filtered.own_filters.push(filter);
            Ok(Some(Arc::new(filtered) as Arc<dyn Dataset>))
        })
    }

    fn applies(&self, filter: &Expr) -> bool {
        self.is_complete && self.translator().condition(filter).is_some()
    }

    fn explain(&self, scan: &Scan) -> String {
        let (name, filter) = (&self.info.entry.name, self.filter(scan));
        if scan.columns.is_empty() {
            return format!("db.{name}.countDocuments({filter})");
        }
        let limit = scan.limit.map(|rows| format!(".limit({rows})")).unwrap_or_default();
        format!("db.{name}.find({filter}, {}){limit}", self.projection(scan))
    }

    fn scan(self: Arc<Self>, scan: Scan) -> Batches<'static> {
        Box::pin(try_stream! {
            let mut reading = Reading::start(&self.server, &self.info.entry, self.as_of).await?;
            if scan.columns.is_empty() {
                for batch in counted_rows(reading.count(self.filter(&scan)).await?) {
                    yield batch?;
                }
            } else {
                let mut options = FindOptions::default();
                options.projection = Some(self.projection(&scan));
                options.limit = scan.limit.and_then(|rows| rows.max(1).try_into().ok());
                reading.find(self.filter(&scan), options).await?;
                let mut rows = Rows::new(&self.layout, &scan.columns);
                while let Some(raw) = reading.next().await? {
                    let full = decode::document(raw).and_then(|document| rows.push(&document));
                    if let Some(batch) = full.map_err(|error| decode::add_context(raw, self.advise(error)))? {
                        yield batch;
                    }
                }
                if let Some(batch) = rows.finish()? {
                    yield batch;
                }
            }
        })
    }
}
