//! The sniffing and reading of text files, as plain SQL and as each kind of partner sees them.
#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use concord_canon::Kind;
use concord_error::Result;
use concord_files::{FileTable, Found, Location, Subset, TextOptions};
use futures::TryStreamExt;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Libraries decode these, and Concord turns their panics into errors.
    if [&b"PAR1"[..], b"PK", b"\xD0\xCF"].iter().any(|mark| bytes.starts_with(mark)) {
        return;
    }
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let _ = RUNTIME.block_on(read(file.path().to_str().unwrap()));
});

async fn read(path: &str) -> Result<()> {
    let Found::Files(members) = Location::parse(path, &BTreeMap::new())?.find().await? else {
        return Ok(());
    };
    let table = FileTable::open(members, TextOptions::default(), false).await?;
    let width = table.sql_schema().fields().len();
    for kind in [Kind::NUMERIC, Kind::Timestamp { digits: None, zoned: false }] {
        let table = table.read_as(&Vec::from_iter((0..width).map(|column| (column, kind.into()))));
        table.notes();
        let batches = table.scan((0..2 * width).collect(), Subset::default(), |_| true);
        if let Ok(rows) = batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await
        {
            assert_eq!(Some(rows as u64), table.rows());
        }
    }
    Ok(())
}
