//! Cuts a part into what the tasks of one pass read: ranges of a table's key, or shares of files.

use concord_federation::{Disclosure, Permit, RemoteQuery};

use super::ClusterReader;
use super::job::Pass;
use super::task::{Files, Input, TaskSnapshot};
use crate::note::StaysHere;
use crate::read::placement::Place;
use crate::read::pushdown::Question;
use crate::read::pushdown::reply::RowReply;
use crate::read::{KeyRange, Rows, Scheme, Selection, conditions};
use crate::side::{Part, PinnedPart, RowRequest};

/// How files are shared out.
const ROWS_OF_A_SHARE: u64 = 4_000_000;
const MIN_SHARES: u64 = 4;
const MAX_SHARES: u64 = 256;

impl ClusterReader {
    /// A query for each range of a remote part, and the permit for its connection.
    pub(super) fn query_inputs(
        &self,
        number: usize,
        scheme: &Scheme,
        pass: Pass<'_>,
    ) -> Result<(Vec<Input>, Vec<Permit>), StaysHere> {
        let (table, place) = &self.parts[number];
        let comparison = &self.shared.comparison;
        let query = self.query(table, *place, scheme, pass).ok_or(StaysHere::Window)?;
        let source = &query.source;
        let held = table.connections.snapshot(source).filter(|_| table.is_steady());
        let snapshot = match held.ok_or(StaysHere::Snapshot)?.token.clone() {
            Some(token) => TaskSnapshot::Shared(token),
            // The job asks which server it is, when it starts.
            None if self.may_take_snapshots && query.dialect.gains_from_parallel_ranges() => {
                TaskSnapshot::New { server: String::new() }
            }
            None => return Err(StaysHere::Snapshot),
        };

        // The coordinator keeps two connections, and the parts on this source share the rest.
        let all_sources = comparison.parts().flat_map(Part::sources);
        let sharing = all_sources.filter(|other| other.name() == source.name()).count();
        let fair = (source.max_connections.saturating_sub(2) / sharing.max(1)).max(1);
        let mut permits: Vec<_> = (0..fair).map_while(|_| source.spare_permit()).collect();
        if permits.is_empty() {
            return Err(StaysHere::NoConnection);
        }
        let range = if let Pass::Scan(range) = pass { range } else { KeyRange::ALL };
        let pieces =
            conditions::split_range(range, permits.len(), scheme, &comparison.fields, &table.part);
        permits.truncate(pieces.len().max(1));
        let input = |piece: usize| {
            let mut statement = query.clone().filtered(pieces.get(piece).cloned()).statement();
            statement.is_large = true;
            Input::Query { source: source.name().into(), snapshot: snapshot.clone(), statement }
        };
        Ok(((0..permits.len()).map(input).collect(), permits))
    }

    /// The query that the part's own reader would send. A range or some buckets take just one.
    fn query(
        &self,
        table: &PinnedPart,
        place: Place,
        scheme: &Scheme,
        pass: Pass<'_>,
    ) -> Option<RemoteQuery> {
        table.part.pushable()?;
        let question = match (place, pass) {
            (Place::Streaming, Pass::Scan(range)) => {
                return self.values_query(table, scheme, &Selection::new(Rows::Range(range)));
            }
            (Place::Streaming, Pass::Drill(selection)) => {
                return self.values_query(table, scheme, selection);
            }
            (_, Pass::Scan(range)) => Question::totals(&self.shared, table, scheme, range),
            (_, Pass::Drill(selection)) => {
                let reply = RowReply::with_digests(scheme);
                Question::rows(&self.shared, table, scheme, selection, reply, Vec::new())
            }
        };
        question.ok().map(|question| question.query.filtered(question.statements.concat()))
    }

    fn values_query(
        &self,
        table: &PinnedPart,
        scheme: &Scheme,
        selection: &Selection,
    ) -> Option<RemoteQuery> {
        let fields = &self.shared.comparison.fields;
        let columns = fields.columns(&fields.positions(), table.part.role);
        table.query_columns(&RowRequest {
            conditions: conditions::statements(&selection.rows, scheme, fields, &table.part, None)
                .concat(),
            reach: selection.reach,
            ..RowRequest::new(columns, Disclosure::Input)
        })
    }

    /// The shares of a local part.
    pub(super) fn file_inputs(&self, number: usize) -> Result<Vec<Input>, StaysHere> {
        let PinnedPart { part, cx, .. } = &self.parts[number].0;
        let fields = &self.shared.comparison.fields;
        let columns = fields.columns(&fields.positions(), part.role);
        let rows = part.estimated_rows().unwrap_or(0);
        let count = (rows / ROWS_OF_A_SHARE).clamp(MIN_SHARES, MAX_SHARES) as usize;
        let (shares, projection) = part.shares(&columns, count).ok_or(StaysHere::Indivisible)?;
        if part.window.is_some() {
            return Err(StaysHere::Window);
        }
        let projection = projection.to_send(cx).ok_or(StaysHere::Volatile)?;
        let files = name_files(part).ok_or(StaysHere::SecretInPath)?;
        let input =
            |share| Input::Files { files: files.clone(), share, projection: projection.clone() };
        Ok(shares.into_iter().map(input).collect())
    }
}

/// How an executor finds a part's files. `None` if that would take a secret.
fn name_files(part: &Part) -> Option<Files> {
    Some(match (part.table(), part.sources().first()) {
        (Some(table), Some(source)) => Files::Table {
            source: source.name().into(),
            schema: table.entry.schema.clone(),
            name: table.entry.name.clone(),
        },
        // The label has the secrets of a URL taken out.
        _ if part.label.contains("***") => return None,
        _ if part.label.contains("://") || part.label.starts_with("${") => {
            Files::Path(part.label.clone())
        }
        _ => Files::Path(std::path::absolute(&part.label).ok()?.to_str()?.into()),
    })
}
