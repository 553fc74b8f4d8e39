//! Tells what a file is: by the signature of a binary format, else by its name.

use std::io::{BufReader, Read};

use concord_connectors::{duckdb_refusal, is_duckdb_file};
use concord_error::{Error, Result, error};
use zip::ZipArchive;

use crate::parquet::Parquet;
use crate::store::{Cursor, Object, split_query};
use crate::text::{Book, BookKind, Reach, TextFile};
use crate::{Stop, TextOptions};

#[derive(Debug)]
pub enum Content {
    Parquet(Box<Parquet>),
    Text(Box<TextFile>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Delimited,
    Tabbed,
    Json,
    JsonLines,
    Workbook,
    Zip,
}

/// What a file's name says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Named {
    Data(Format),
    /// A format for data that cannot be read.
    OtherData,
    /// What is often kept beside data, and cannot hold any: documents and checksums.
    Aside,
    /// It has no extension, as the files of Hive and Athena.
    Bare,
    Unknown,
}

const COMPRESSIONS: [&str; 6] = ["gz", "gzip", "zst", "zstd", "bz2", "xz"];
const HEAD_BYTES: u64 = 512;
const XLSX_WORKBOOK: &str = "xl/workbook.xml";
const MAX_WORKBOOK_XML_BYTES: u64 = 64 << 20;

/// A file's name before its extension, and that extension. One of compression is passed over.
fn split_extension(name: &str) -> (&str, String) {
    let name = name.rsplit('/').next().unwrap_or_default();
    match name.rsplit_once('.').map(|(stem, extension)| (stem, extension.to_lowercase())) {
        Some((stem, extension)) if COMPRESSIONS.contains(&extension.as_str()) => {
            split_extension(stem)
        }
        split => split.unwrap_or((name, String::new())),
    }
}

pub fn named(name: &str) -> Named {
    Named::Data(match split_extension(name).1.as_str() {
        "parquet" | "parq" | "pq" => Format::Parquet,
        "csv" | "txt" | "psv" => Format::Delimited,
        "tsv" | "tab" => Format::Tabbed,
        "json" => Format::Json,
        "jsonl" | "ndjson" => Format::JsonLines,
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Format::Workbook,
        "zip" => Format::Zip,
        "md" | "pdf" | "crc" | "md5" | "sha256" => return Named::Aside,
        "orc" | "avro" | "arrow" | "feather" | "ipc" | "xml" => return Named::OtherData,
        "" => return Named::Bare,
        _ => return Named::Unknown,
    })
}

/// `orders` for `orders.csv.gz` and `orders.snappy.parquet`.
pub fn stem(name: &str) -> &str {
    match (named(name), split_extension(name).0) {
        (Named::Data(_) | Named::OtherData, rest) if !rest.is_empty() => {
            stem(rest.trim_end_matches(".snappy"))
        }
        _ => name,
    }
}

/// Whether a side's name is a file's rather than a table's.
pub fn is_path(name: &str) -> bool {
    let path = split_query(name).0;
    matches!(named(path), Named::Data(_))
        || path.ends_with(".duckdb")
        || (path.contains('/') && !path.contains('"'))
}

enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

fn compression(magic: &[u8]) -> Option<Compression> {
    match magic {
        [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Compression::Zstd),
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Some(Compression::Bzip2),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Compression::Xz),
        _ => None,
    }
}

/// Whether a file that starts with these bytes is compressed.
pub fn is_compressed(magic: &[u8]) -> bool {
    compression(magic).is_some()
}

/// A file's bytes, decompressed if they are compressed.
pub fn plain_bytes(cursor: Cursor) -> Result<Box<dyn Read>> {
    let magic = head(&mut cursor.clone()).map_err(|error| cursor.failure_or(error))?;
    Ok(match compression(&magic) {
        Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(cursor)),
        Some(Compression::Zstd) => Box::new(zstd::stream::read::Decoder::new(cursor)?),
        Some(Compression::Bzip2) => Box::new(bzip2::read::MultiBzDecoder::new(cursor)),
        Some(Compression::Xz) => Box::new(liblzma::read::XzDecoder::new_multi_decoder(cursor)),
        None => Box::new(cursor),
    })
}

/// The first bytes of a file.
pub fn head(bytes: &mut dyn Read) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    match bytes.take(HEAD_BYTES).read_to_end(&mut head) {
        // The reader will meet this fault again, and knows its line.
        Err(cause) if head.is_empty() => Err(corrupt(cause)),
        _ => Ok(head),
    }
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    error!(InvalidData, "it is cut off or corrupt: {cause}")
}

enum Sniffed {
    Parquet,
    Book(BookKind),
    Text(Format),
}

/// What a file is, and its bytes: those of the file inside it, if it had to be unpacked.
fn sniff(object: &Object, name: &str, stop: &Stop) -> Result<(Sniffed, Object)> {
    let cursor = object.peek();
    let start = head(&mut plain_bytes(cursor.clone())?).map_err(|e| cursor.failure_or(e))?;
    let seekable = || match head(&mut cursor.clone())? == start {
        true => Ok(object.clone()),
        false => object.unpacked(&mut plain_bytes(object.stream(1))?, stop),
    };
    if is_duckdb_file(&start) {
        return Err(duckdb_refusal());
    }
    let first = start.iter().find(|byte| byte.is_ascii_graphic());
    let format = match (&start[..], named(name)) {
        ([b'P', b'A', b'R', b'1', 0..0x20, ..], _) | (_, Named::Data(Format::Parquet)) => {
            return Ok((Sniffed::Parquet, seekable()?));
        }
        ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
            return Ok((Sniffed::Book(BookKind::Xls), seekable()?));
        }
        ([b'P', b'K', 3 | 5, 4 | 6, ..], _) => return sniff_zip(&seekable()?, name, stop),
        // Web applications save CSV and HTML under the name of a workbook.
        (_, Named::Data(Format::Workbook)) => {
            return Err(error!(InvalidData, "it is not a workbook").with_hint(
                "If it is delimited text, call it .csv or .tsv. If Excel opens it, save it from \
                 there as .xlsx.",
            ));
        }
        (_, Named::Data(Format::Zip)) => return Err(corrupt("it is not a zip archive")),
        (_, Named::Data(format)) => format,
        _ if matches!(first, Some(b'{' | b'[')) => Format::JsonLines,
        _ => Format::Delimited,
    };
    Ok((Sniffed::Text(format), object.clone()))
}

fn sniff_zip(object: &Object, name: &str, stop: &Stop) -> Result<(Sniffed, Object)> {
    let cursor = object.stream(1);
    let unreadable = |cause: &dyn std::fmt::Display| cursor.failure_or(corrupt(cause));
    let mut archive =
        ZipArchive::new(BufReader::new(cursor.clone())).map_err(|e| unreadable(&e))?;
    let names = archive.file_names().map(|name| name.map(|name| name.into_owned()));
    let names = names.collect::<Result<Vec<_>, _>>().map_err(|cause| unreadable(&cause))?;
    let kind = names.iter().find_map(|name| match name.to_lowercase().as_str() {
        XLSX_WORKBOOK => Some(BookKind::Xlsx { awaits_calculation: false }),
        "xl/workbook.bin" => Some(BookKind::Xlsb),
        "content.xml" => Some(BookKind::Ods),
        _ => None,
    });
    if let Some(mut kind) = kind {
        // The reader of sheets stops short of their checksums.
        for (index, name) in names.iter().enumerate() {
            stop.check()?;
            let mut part = archive.by_index(index).map_err(|cause| unreadable(&cause))?;
            if name.eq_ignore_ascii_case(XLSX_WORKBOOK) {
                let mut xml = Vec::new();
                let read = (&mut part).take(MAX_WORKBOOK_XML_BYTES).read_to_end(&mut xml);
                read.map_err(|cause| unreadable(&cause))?;
                kind = BookKind::Xlsx { awaits_calculation: asks_for_calculation(&xml) };
            }
            std::io::copy(&mut part, &mut std::io::sink()).map_err(|cause| unreadable(&cause))?;
        }
        return Ok((Sniffed::Book(kind), object.clone()));
    }
    let is_file = |name: &String| !name.ends_with('/') && !name.starts_with("__MACOSX");
    let files: Vec<_> = names.iter().enumerate().filter(|(_, name)| is_file(name)).collect();
    match files[..] {
        [(index, inner)] if name == object.name && inner != name => {
            let mut part = archive.by_index(index).map_err(|cause| unreadable(&cause))?;
            let unpacked = object.unpacked(&mut part, stop).map_err(|e| cursor.failure_or(e))?;
            sniff(&unpacked, inner, stop)
        }
        [_] => Err(error!(Unsupported, "it is an archive within an archive")),
        _ => Err(error!(Unsupported, "the archive holds {} files, not one", files.len())
            .with_hint("Unpack it, and name a file or the folder.")),
    }
}

/// Whether the writer of a workbook says that its formulas have yet to be calculated. XlsxWriter
/// does, and saves 0 for each. A spreadsheet program drops the request once it has done so.
fn asks_for_calculation(workbook_xml: &[u8]) -> bool {
    let requests = ["fullCalcOnLoad=\"1\"", "fullCalcOnLoad=\"true\""];
    requests.iter().any(|request| memchr::memmem::find(workbook_xml, request.as_bytes()).is_some())
}

pub fn open(object: &Object, options: &TextOptions, reach: Reach, stop: &Stop) -> Result<Content> {
    let naming = named(&object.name);
    if naming == Named::OtherData || (naming == Named::Unknown && !reach.is_alone) {
        return Err(error!(Unsupported, "its extension is not that of a format that can be read")
            .with_hint("If it is no part of the table, leave it out with a glob."));
    }
    Ok(match sniff(object, &object.name, stop)? {
        (Sniffed::Parquet, object) => Content::Parquet(Parquet::open(object)?.into()),
        (Sniffed::Book(kind), object) => Content::Text(
            TextFile::from_workbook(Book { object, kind }, options, reach, stop)?.into(),
        ),
        (Sniffed::Text(format @ (Format::Json | Format::JsonLines)), object) => {
            let may_be_wrapped =
                format == Format::Json && (reach.is_alone || options.sheet().is_some());
            Content::Text(TextFile::from_json(object, may_be_wrapped, options, reach, stop)?.into())
        }
        (Sniffed::Text(format), object) => {
            let is_tabbed = format == Format::Tabbed;
            Content::Text(
                TextFile::from_delimited(&object, is_tabbed, options, reach, stop)?.into(),
            )
        }
    })
}

/// The names of its sheets, if it is a workbook.
pub fn sheets(object: &Object, stop: &Stop) -> Result<Option<Vec<String>>> {
    match sniff(object, &object.name, stop)? {
        (Sniffed::Book(kind), object) => Book { object, kind }.sheets().map(Some),
        _ => Ok(None),
    }
}
