//! Follows Spark's legacy calendar, which each data file names in its own footer. A footer is read
//! only for a file that has a date or an instant before 1900.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, partition};
use arrow::datatypes::DataType;
use concord_error::Result;
use concord_files::Calendars;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, Operator};
use object_store::ObjectStore;
use object_store::path::Path;
use url::Url;

use super::unreadable;

/// Moves the batches of one scan to the Gregorian calendar.
pub struct Rebaser {
    store: Arc<dyn ObjectStore>,
    /// For each column: whether the files hold it. A partition's value is text in the log.
    is_stored: Vec<bool>,
    /// The file whose footer was read last.
    known: Option<(String, Calendars)>,
}

impl Rebaser {
    pub fn new(store: Arc<dyn ObjectStore>, is_stored: Vec<bool>) -> Self {
        Self { store, is_stored, known: None }
    }

    /// The last column of `batch` has the URL of each row's file, and is left out.
    pub async fn rebase(&mut self, mut batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let files = batch.remove_column(self.is_stored.len());
        let mut columns = batch.columns().iter();
        if !columns
            .try_fold(false, |found, array| Calendars::may_move(array).map(|it| found || it))?
        {
            return Ok(vec![batch]);
        }
        let files = cast(&files, &DataType::Utf8).map_err(unreadable)?;
        let mut moved = Vec::new();
        for rows in partition(std::slice::from_ref(&files)).map_err(unreadable)?.ranges() {
            let file = files.as_string::<i32>().value(rows.start);
            let calendars = match self.known.take() {
                Some((known, calendars)) if known == file => calendars,
                _ => {
                    let url = Url::parse(file).map_err(unreadable)?;
                    let path = Path::from_url_path(url.path()).map_err(unreadable)?;
                    Calendars::read(&*self.store, &path).await?
                }
            };
            let of_file = batch.slice(rows.start, rows.len());
            let column = |(array, is_stored): (&ArrayRef, &bool)| match is_stored {
                true => calendars.apply(array),
                false => Ok(Arc::clone(array)),
            };
            let columns = of_file.columns().iter().zip(&self.is_stored).map(column);
            let columns = columns.collect::<Result<_>>()?;
            moved.push(RecordBatch::try_new(batch.schema(), columns).map_err(unreadable)?);
            self.known = Some((file.into(), calendars));
        }
        Ok(moved)
    }
}

/// Whether a filter on dates or instants gives the same answer in either calendar: it only compares
/// one column with constants on which the calendars agree.
pub fn is_same_in_both(filter: &Expr) -> bool {
    let may_differ = |part: &Expr| {
        Ok(match part {
            Expr::Literal(value, _) => match value.to_array() {
                Ok(constant) => Calendars::may_move(&constant).unwrap_or(true),
                Err(_) => true,
            },
            Expr::BinaryExpr(binary) => {
                binary.op.negate().is_none() && !matches!(binary.op, Operator::And | Operator::Or)
            }
            Expr::Column(_) | Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Not(_) => false,
            Expr::Between(_) | Expr::InList(_) => false,
            _ => true,
        })
    };
    filter.column_refs().len() == 1 && filter.exists(may_differ).is_ok_and(|found| !found)
}
