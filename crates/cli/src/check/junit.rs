//! The results of a script as JUnit XML, which CI systems show: one test case a check.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use concord_error::{Error, Result, error};
use concord_report::Status;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Case;
use crate::output::text::escape;

pub struct Report {
    path: PathBuf,
    file: File,
}

impl Report {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).map_err(|cause| unwritable(path, cause))?;
        Ok(Self { path: path.into(), file })
    }

    pub fn write(mut self, script: &str, cases: &[Case]) -> Result<()> {
        let written = document(&legal(script), cases).and_then(|xml| self.file.write_all(&xml));
        written.map_err(|cause| unwritable(&self.path, cause))
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    error!(Io, "cannot write the JUnit report \"{}\": {cause}", path.display())
}

fn document(script: &str, cases: &[Case]) -> io::Result<Vec<u8>> {
    let count = |status| cases.iter().filter(|case| case.status == status).count().to_string();
    let seconds: f64 = cases.iter().map(|case| case.duration.as_secs_f64()).sum();
    let totals = [
        ("name", script.into()),
        ("tests", cases.len().to_string()),
        ("failures", count(Status::Fail)),
        ("errors", count(Status::Error)),
        ("skipped", count(Status::Skipped)),
        ("time", format!("{seconds:.3}")),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals()).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals());
        suite
            .write_inner_content(|xml| cases.iter().try_for_each(|c| test_case(xml, script, c)))?;
        Ok(())
    })?;
    xml.get_mut().push(b'\n');
    Ok(xml.into_inner())
}

fn test_case(xml: &mut Writer<Vec<u8>>, script: &str, case: &Case) -> io::Result<()> {
    let (name, seconds) = (legal(&case.name), format!("{:.3}", case.duration.as_secs_f64()));
    let attributes = [("classname", script), ("name", &name), ("time", &seconds)];
    let lines: Vec<_> =
        [&case.summary].into_iter().chain(&case.details).map(|l| legal(l)).collect();
    xml.create_element("testcase").with_attributes(attributes).write_inner_content(|xml| {
        let message = ("message", lines[0].as_str());
        let element = match case.status {
            Status::Pass => xml.create_element("system-out"),
            Status::Fail => xml.create_element("failure").with_attribute(message),
            Status::Error => xml.create_element("error").with_attribute(message),
            Status::Skipped => xml.create_element("skipped").with_attribute(message),
        };
        element.write_text_content(BytesText::new(&lines.join("\n"))).map(drop)
    })?;
    Ok(())
}

/// XML cannot hold control characters or these two, not even as references.
fn legal(text: &str) -> String {
    escape(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
