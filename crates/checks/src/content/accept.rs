//! Reads the table or file that the option `accept` names.

use std::sync::Arc;

use concord_canon::SOURCE;
use concord_error::{Context, Result, error};
use concord_federation::{Disclosure, files};
use futures::TryStreamExt;

use crate::bind::Comparison;
use crate::diff::AcceptList;
use crate::options::{ACCEPT, Options};
use crate::side::{Opener, PinnedSide, RowRequest, Side, cells_of};

pub async fn load(comparison: &Comparison) -> Result<Option<AcceptList>> {
    let Some(name) = comparison.options.get(ACCEPT) else { return Ok(None) };
    comparison.allow(Disclosure::Value, ACCEPT.name.as_str())?;
    files::refuse_secrets(name)?;
    let no_options = Options::default();
    let list = Opener::new(&comparison.cx, SOURCE, &no_options).named(&[name.into()]).await;
    let list = Arc::new(list.map_err(|error| error.within(ACCEPT.name))?);
    let find = |column| {
        list.find_column(column)?.ok_or_else(|| {
            error!(UndefinedColumn, "accept: \"{name}\" has no column \"{column}\"")
                .with_hint("It needs the columns of reconcile_diff.")
        })
    };
    let columns = AcceptList::COLUMNS.into_iter().map(find).collect::<Result<Vec<_>>>()?;
    // The list is read as if it were a side, but an error must not call it one.
    let as_the_list = |context| match context {
        Context::Side { .. } => Context::Other(format!("accept \"{}\"", list.label)),
        other => other,
    };
    let read = read(comparison, &list, columns).await.map(Some);
    read.map_err(|error| error.map_contexts(|all| all.into_iter().map(as_the_list).collect()))
}

async fn read(
    comparison: &Comparison,
    list: &Arc<Side>,
    columns: Vec<usize>,
) -> Result<AcceptList> {
    let source_value = list.column(columns[3]);
    let mut accepted = AcceptList::new(&comparison.fields, source_value.ty.empty_is_null);
    let mut pinned = PinnedSide::pin(&comparison.cx, list).await?;
    for table in &pinned.parts {
        let mut batches = table.rows(RowRequest::new(columns.clone(), Disclosure::Input));
        while let Some(batch) = batches.try_next().await? {
            let cells = cells_of(&batch)?;
            for row in 0..batch.num_rows() {
                accepted.add(std::array::from_fn(|at| {
                    let ty = &table.part.column(columns[at]).ty;
                    #[expect(clippy::disallowed_methods, reason = "it is matched, and never shown")]
                    cells[at].value(row, ty).display(ty)
                }));
            }
        }
    }
    pinned.release().await;
    Ok(accepted)
}
