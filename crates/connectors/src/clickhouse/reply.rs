//! Reads ClickHouse's replies: rows of escaped text, and errors.
//!
//! A server that fails after it has answered 200 writes its error into the body, where it can look
//! like a row. So we have it mark the start of each row and the end of the result.
//!
//! Invariant: a result without its end mark ends in an error, and a row is passed on only once a
//! mark has followed it.

use arrow::array::RecordBatch;
use async_stream::try_stream;
use concord_error::{Error, ErrorKind, Result, error};
use reqwest::Response;

use crate::http::{Reply, lost};
use crate::{BatchBuilder, Batches};

/// Its first row has the names of the columns.
pub const FORMAT: &str = "CustomSeparatedWithNames";
pub const ROW_MARK: &str = "|";
pub const END_MARK: &str = "#end\n";
/// An error's text has at most 16 KiB.
const MAX_ERROR_BYTES: usize = 64 << 10;

/// Turns the bytes of a body into batches.
#[derive(Default)]
struct Decoder {
    /// What has not been passed on yet. It starts at the start of a line.
    pending: Vec<u8>,
    /// How much of that is known to hold no whole row.
    searched: usize,
    /// Made when the row of names has been read.
    builder: Option<BatchBuilder>,
    /// A line has begun that is no row.
    is_past_rows: bool,
}

/// The rows of a response with the status 200.
pub fn batches(mut response: Response) -> Batches<'static> {
    Box::pin(try_stream! {
        let mut decoder = Decoder::default();
        let loss = loop {
            match response.chunk().await {
                Ok(Some(bytes)) => {
                    for batch in decoder.push(&bytes)? {
                        yield batch;
                    }
                }
                Ok(None) => break None,
                Err(cause) => break Some(lost(cause)),
            }
        };
        if let Some(batch) = decoder.finish(loss)? {
            yield batch;
        }
    })
}

/// The whole of a small response in a format that its query has named.
pub async fn plain_text(response: Response) -> Result<String> {
    let body = response.bytes().await.map_err(lost)?;
    server_error(&body).map_or_else(|| Ok(String::from_utf8_lossy(&body).into_owned()), Err)
}

/// The error for a status other than 2xx.
pub fn refusal(reply: &Reply) -> Error {
    server_error(&reply.body).unwrap_or_else(|| {
        let text = String::from_utf8_lossy(&reply.body);
        reply.refusal(text.lines().next().filter(|line| line.starts_with("Port ")))
    })
}

impl Decoder {
    fn push(&mut self, bytes: &[u8]) -> Result<Vec<RecordBatch>> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        let (mut batches, mut start, mut cell) = (Vec::new(), 0, Vec::new());
        while !self.is_past_rows && start < pending.len() {
            self.is_past_rows = !pending[start..].starts_with(ROW_MARK.as_bytes());
            let from = self.searched.max(start);
            let end = pending[from..].iter().position(|byte| *byte == b'\n').map(|at| from + at);
            self.searched = end.unwrap_or(pending.len());
            let Some(end) = end.filter(|_| !self.is_past_rows) else { break };
            match &pending[end + 1..] {
                next if next.starts_with(ROW_MARK.as_bytes()) || next == END_MARK.as_bytes() => {
                    batches.extend(self.add_row(&pending[start + ROW_MARK.len()..end], &mut cell)?);
                    start = end + 1;
                }
                next => {
                    self.is_past_rows = !END_MARK.as_bytes().starts_with(next);
                    break;
                }
            }
        }
        if self.is_past_rows {
            start = start.max(pending.len().saturating_sub(MAX_ERROR_BYTES));
        }
        pending.drain(..start);
        self.searched = self.searched.saturating_sub(start);
        self.pending = pending;
        Ok(batches)
    }

    fn add_row(&mut self, line: &[u8], cell: &mut Vec<u8>) -> Result<Option<RecordBatch>> {
        let fields = line.split(|byte| *byte == b'\t');
        let Some(builder) = &mut self.builder else {
            self.builder = Some(BatchBuilder::for_unchecked_text(fields.count()));
            return Ok(None);
        };
        for field in fields {
            match field {
                b"\\N" => builder.push(None),
                _ if !field.contains(&b'\\') => builder.push(Some(field)),
                _ => builder.push(Some(unescape(field, cell))),
            }
        }
        builder.end_row()
    }

    /// The last rows. `loss` is set if the connection broke, as the server breaks it after an error.
    fn finish(self, loss: Option<Error>) -> Result<Option<RecordBatch>> {
        match (self.builder, loss) {
            (Some(mut builder), None) if self.pending == END_MARK.as_bytes() => builder.finish(),
            (_, loss) => {
                let cut = || error!(Connection, "the server's reply ended before its last row");
                Err(server_error(&self.pending).or(loss).unwrap_or_else(cut))
            }
        }
    }
}

fn unescape<'a>(field: &[u8], cell: &'a mut Vec<u8>) -> &'a [u8] {
    cell.clear();
    let mut bytes = field.iter().copied();
    while let Some(byte) = bytes.next() {
        cell.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            None => byte,
            Some(b'0') => 0,
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(escaped) => escaped,
        });
    }
    cell
}

/// Finds `Code: 60. DB::Exception: …` in a body, after any rows.
fn server_error(body: &[u8]) -> Option<Error> {
    let text = String::from_utf8_lossy(body);
    let (code, message) = text.match_indices("Code: ").find_map(|(at, label)| {
        let (code, rest) = text[at + label.len()..].split_once(". DB::")?;
        Some((code.parse::<u32>().ok()?, rest.split_once(": ")?.1))
    })?;
    let kind = match code {
        60 => ErrorKind::UndefinedTable,
        47 => ErrorKind::UndefinedColumn,
        81 => ErrorKind::UndefinedObject,
        164 | 497 => ErrorKind::PermissionDenied,
        192..=195 | 516 => ErrorKind::Authentication,
        159 | 160 => ErrorKind::Timeout,
        158 | 307 | 396 => ErrorKind::LimitExceeded,
        // Too many queries at once, and a shard or a replica that is out of reach.
        202 | 209 | 210 | 279 => ErrorKind::Connection,
        _ => ErrorKind::Source,
    };
    // What follows repeats the statement, whose constants may be masked values.
    let ends = ["\n", "\r", " In scope ", " in scope ", ": while executing ", " (version "];
    let end = ends.iter().filter_map(|end| message.find(end)).min().unwrap_or(message.len());
    Some(Error::new(kind, format!("{:.2000} (code {code})", message[..end].trim_end_matches(':'))))
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;

    use super::*;

    /// The cells of a body of one column that arrives in pieces of this size.
    fn read(body: &str, piece: usize) -> Result<Vec<Option<String>>> {
        let (mut decoder, mut batches) = (Decoder::default(), Vec::new());
        for bytes in body.as_bytes().chunks(piece) {
            batches.extend(decoder.push(bytes)?);
        }
        batches.extend(decoder.finish(None)?);
        let cells = batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>());
        Ok(cells.map(|cell| cell.map(str::to_owned)).collect())
    }

    #[test]
    fn a_result_is_whole_or_an_error_however_it_arrives() {
        let error = "Code: 241. DB::Exception: Out of memory (version 1)\n";
        let rows = format!("|v\n|a\\tb\\\\\n|\\N\n|\n|#end\n|{error}");
        let whole = format!("{rows}{END_MARK}");
        let cells = [Some("a\tb\\"), None, Some(""), Some("#end"), Some(error.trim_end())];
        for piece in 1..=whole.len() {
            assert_eq!(read(&whole, piece).unwrap(), cells.map(|cell| cell.map(str::to_owned)));
            assert!(read(&whole[..piece - 1], 3).is_err(), "cut at {piece}");
            for start in ["", "|v\n|1\n", "|v\n|1\n|2", "|v\n|1\n\r\n__exception__\r\ntag\r\n"] {
                let failure = read(&format!("{start}{error}"), piece).unwrap_err();
                assert_eq!(failure.message, "Out of memory (code 241)");
            }
        }
    }
}
