//! Makes the binary files that the tests read.

use std::io::{Cursor, Read, Write};

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::parquet::arrow::ArrowWriter;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::support::{Output, repository_path, service_variable};

/// Runs a script of tests/writers, which makes files with the tools that people use.
pub async fn run_script(name: &str, arguments: &[&str]) {
    let mut python = tokio::process::Command::new(service_variable("CONCORD_TEST_WRITERS_PYTHON"));
    python.arg(repository_path("tests/writers").join(name)).args(arguments).kill_on_drop(true);
    Output::of(python.stderr(std::process::Stdio::piped()).spawn().unwrap()).await.exits(0);
}

pub fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn compressed(extension: &str, plain: &[u8]) -> Vec<u8> {
    let mut encoder: Box<dyn Read> = match extension {
        "gz" => Box::new(flate2::read::GzEncoder::new(plain, flate2::Compression::fast())),
        "zst" => Box::new(zstd::stream::read::Encoder::new(plain, 1).unwrap()),
        "bz2" => Box::new(bzip2::read::BzEncoder::new(plain, bzip2::Compression::fast())),
        "xz" => Box::new(liblzma::read::XzEncoder::new(plain, 0)),
        _ => return zipped(&[("inner.csv", plain)]),
    };
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn zipped(files: &[(impl ToString, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        writer.start_file(name.to_string(), SimpleFileOptions::default()).unwrap();
        writer.write_all(content.as_ref()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

/// An `.xlsx` file. A sheet's rows are its lines, with `|` between cells. A cell is text unless it
/// starts with `n:` (a number), `d:` (a date's serial), `b:` (a boolean), `e:` (an error) or `f:`
/// (a formula, and after any `=` its saved value).
pub fn workbook(sheets: &[(&str, &str)], is_1904: bool) -> Vec<u8> {
    workbook_with(sheets, is_1904, "")
}

/// The same, with `extra` XML at the end of the workbook's own part.
pub fn workbook_with(sheets: &[(&str, &str)], is_1904: bool, extra: &str) -> Vec<u8> {
    const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |id: &str, kind: &str, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="{OFFICE}/{kind}" Target="{target}"/>"#)
    };
    let (mut files, mut listed, mut links) = (Vec::new(), String::new(), String::new());
    for (id, (name, rows)) in (1..).zip(sheets) {
        let rows: String = (1..).zip(rows.lines()).map(|(line, row)| xml_row(line, row)).collect();
        let sheet = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
        files.push((format!("xl/worksheets/sheet{id}.xml"), sheet));
        listed += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="rId{id}"/>"#);
        links += &link(&format!("rId{id}"), "worksheet", &format!("worksheets/sheet{id}.xml"));
    }
    let book = format!(
        r#"<workbook xmlns:r="{OFFICE}"><workbookPr date1904="{is_1904}"/><sheets>{listed}</sheets>{extra}</workbook>"#
    );
    let styles =
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;
    let root = link("rId1", "officeDocument", "xl/workbook.xml");
    files.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        ("xl/workbook.xml".into(), book),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
        ("xl/styles.xml".into(), styles.into()),
    ]);
    zipped(&files)
}

fn xml_row(line: u32, row: &str) -> String {
    let cell = |(column, text): (char, &str)| match text.split_once(':') {
        _ if text.is_empty() => String::new(),
        Some(("d", serial)) => format!(r#"<c r="{column}{line}" s="1"><v>{serial}</v></c>"#),
        Some(("f", formula)) => {
            let (formula, value) = formula.split_once('=').unwrap_or((formula, ""));
            format!(r#"<c r="{column}{line}"><f>{formula}</f><v>{value}</v></c>"#)
        }
        Some((kind @ ("n" | "b" | "e"), value)) => {
            format!(r#"<c r="{column}{line}" t="{kind}"><v>{value}</v></c>"#)
        }
        _ => {
            let text = text.replace("\\n", "\n");
            format!(r#"<c r="{column}{line}" t="inlineStr"><is><t>{text}</t></is></c>"#)
        }
    };
    format!(
        r#"<row r="{line}">{}</row>"#,
        ('A'..='Z').zip(row.split('|')).map(cell).collect::<String>()
    )
}
