//! `reconcile_selftest`: whether a source hashes known values as Concord does.

use concord_error::Result;
use concord_federation::ProbeResult;
use concord_report::Status;
use futures::stream::BoxStream;

use super::row::result_row;
use super::{Table, all_at_once};
use crate::context::Call;

result_row! {
    pub struct ProbeRow {
        r#type: String,
        value: String,
        expected: Option<String>,
        actual: Option<String>,
        status: Status,
    }
}

impl Table for ProbeRow {
    type Row = Self;
    const SIDES: usize = 1;

    fn rows(call: Call) -> BoxStream<'static, Result<Self>> {
        all_at_once(async move {
            let source = call.cx.resolver.sources().find(&call.sides[0].concat())?;
            if call.cx.skips_read(|| format!("{}: the self-test's constants", source.name())) {
                return Ok(Vec::new());
            }
            let results = source.selftest().await?;
            if results.is_empty() {
                return Ok(vec![Self {
                    r#type: source.engine_name().into(),
                    value: "its tables are always hashed locally, so there is nothing to test"
                        .into(),
                    expected: None,
                    actual: None,
                    status: Status::Pass,
                }]);
            }
            Ok(results.into_iter().map(Self::from).collect())
        })
    }
}

impl From<ProbeResult> for ProbeRow {
    fn from(result: ProbeResult) -> Self {
        Self {
            status: if result.passed() { Status::Pass } else { Status::Fail },
            r#type: result.probe.type_name.to_string(),
            value: result.probe.value.to_string(),
            expected: Some(result.probe.expected),
            actual: result.actual,
        }
    }
}
