//! CSV and its kin. A file's dialect is the likeliest one that reads all of it.

use concord_error::{Error, ErrorKind, Result, error};
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::block::{Blocks, Limit};
use super::decode::{Decoded, Position};
use super::detect::{Head, Trial};
use super::dialect::{COPY_NULL, Dialect, Halt, Quoting};
use super::header::HeaderOrigin;
use super::layout::{Body, Grid, Layout};
use super::observations::Observations;
use super::pieces::{self, Pass, Piece};
use super::row::Row;
use super::survey::Surveyor;
use super::{Grammar, Parsed, Reach, Remarks, Rows, TextFile, VisitParsed, untyped_with_null};
use crate::store::Object;
use crate::{Partner, Stop, TextOptions, setting};

/// A longer run of odd lines at the end of a file is not offered as a footer.
const MAX_FOOTER_ROWS: u64 = 50;

/// How the rows of one file are read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Delimited {
    pub dialect: Dialect,
    /// Only a file in UTF-8 is read by another process.
    #[serde(skip)]
    encoding: Option<&'static Encoding>,
    layout: Layout,
    /// As [`Body::first_row`].
    first_row: Option<(u64, usize)>,
    block_cells: usize,
}

/// Reads rows on from some place.
struct Parser<'a> {
    delimited: &'a Delimited,
    body: Body<'a>,
    /// The first line of the footer.
    end_line: u64,
    /// Only in the first pass.
    seen: Option<Observations>,
    row: Row,
    blocks: Blocks,
}

struct FirstPass<'a> {
    parser: Parser<'a>,
    surveyor: Surveyor<'a>,
}

/// What the parser of a piece has found out.
struct Noted {
    seen: Observations,
    blank_rows: u64,
    has_null_rows: bool,
}

/// A file that is being opened.
struct Opener<'a> {
    object: &'a Object,
    head: Head<'a>,
    reach: Reach,
    stop: &'a Stop,
}

impl TextFile {
    /// With `is_tabbed`, its name says that it has tabs.
    pub fn from_delimited(
        object: &Object,
        is_tabbed: bool,
        options: &TextOptions,
        reach: Reach,
        stop: &Stop,
    ) -> Result<Self> {
        let end_line = Layout::end_line(options, || last_line(object, options, stop))?;
        let open = |options: &TextOptions| {
            let head = Head::read(object, is_tabbed, end_line, options)?;
            if head.text().starts_with("{\"")
                && options.quoting().is_none()
                && options.header_row().is_none()
            {
                return Err(error!(InvalidData, "it holds JSON, and is named as delimited text")
                    .with_hint("Call it .jsonl. If it is delimited text with no header, give header_row => 0."));
            }
            Opener { object, head, reach, stop }.open()
        };
        let opened = open(options);
        if options.quoting() != Some(Quoting::Copy) || options.header_row().is_some() {
            return opened;
        }
        // `COPY` writes no header unless it is asked to.
        let has_header = opened.as_ref().is_ok_and(|file| match options.partner {
            Partner::Named(_) => file.header == HeaderOrigin::Partner,
            _ => file.leftovers.is_empty(),
        });
        if has_header { opened } else { open(&options.without_header()) }
    }
}

/// The number of the last line that is not blank.
fn last_line(object: &Object, options: &TextOptions, stop: &Stop) -> Result<u64> {
    let mut text = Decoded::new(object.stream(1), options.encoding())?;
    let mut last = 0;
    while !text.is_at_end() {
        stop.check()?;
        let length = text.line_length()?;
        if !is_blank(&text.text()[..length]) {
            last = text.line;
        }
        text.consume(length);
    }
    Ok(last)
}

fn is_blank(line: &str) -> bool {
    line.chars().all(|character| character.is_whitespace() || character == '\u{1a}')
}

/// Whether another dialect might not meet an error.
fn is_about_content(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::InvalidData | ErrorKind::LimitExceeded)
}

impl Opener<'_> {
    fn open(&self) -> Result<TextFile> {
        let mut failure = None;
        let mut chosen: Option<(Trial, TextFile)> = None;
        for trial in self.head.candidates() {
            if chosen.as_ref().is_some_and(|(first, _)| first.rank() != trial.rank()) {
                break;
            }
            match (self.with_any_quoting(&trial), &chosen) {
                (Ok(file), _) if trial.needs_numbers && !is_one_column_of_numbers(&file) => {}
                (Ok(_), Some((first, _))) => {
                    let [first, second] = [first, &trial].map(|trial| &trial.dialect.separator);
                    let both = format!("both {first:?} and {second:?}");
                    return Err(error!(Ambiguous, "{both} could be its separator")
                        .with_hint("Give separator."));
                }
                (Ok(file), None) => chosen = Some((trial, file)),
                (Err(error), _) if is_about_content(&error) => failure = failure.or(Some(error)),
                (Err(error), _) => return Err(error),
            }
        }
        let no_dialect = || error!(Internal, "no separator was tried");
        chosen.map(|(_, file)| file).ok_or_else(|| failure.unwrap_or_else(no_dialect))
    }

    /// Reads the file with a trial's separator, and with its quoting unless that fails.
    fn with_any_quoting(&self, trial: &Trial) -> Result<TextFile> {
        let mut seen = Observations::default();
        let failure = match self.survey(trial, &mut seen) {
            Err(error) if is_about_content(&error) => error,
            other => return other,
        };
        for dialect in self.head.other_dialects(&trial.dialect, seen.has_stray_quote) {
            match self.survey(&self.head.try_dialect(dialect), &mut Observations::default()) {
                Err(error) if is_about_content(&error) => {}
                other => return other,
            }
        }
        Err(failure)
    }

    fn survey(&self, trial: &Trial, seen: &mut Observations) -> Result<TextFile> {
        let Trial { dialect, rows, header, .. } = trial;
        let options = self.head.options;
        let grid = Grid::Lines(dialect.quoting);
        let layout = Layout::new(rows, *header, self.head.end_line, grid, options)?;
        let delimited = Delimited {
            dialect: dialect.clone(),
            encoding: options.encoding(),
            layout: layout.clone(),
            first_row: None,
            block_cells: self.reach.block_cells,
        };
        let (parser, text) = delimited.start(self.object)?;
        let encoding = text.encoding();
        let mut pass = FirstPass {
            parser: Parser { seen: Some(Observations::default()), ..parser },
            surveyor: Surveyor::new(options, self.reach, self.stop),
        };
        let directory = pieces::survey(&mut pass, self.object, text);
        *seen = pass.parser.seen.unwrap_or_default();
        let directory = Box::new(directory?);
        let Body { first_row, blank_rows, has_null_rows, .. } = pass.parser.body;
        let survey = pass.surveyor.finish(0, Remarks { blank_rows, has_null_rows, encoding });
        let grammar = Grammar::Delimited(Box::new(Delimited { first_row, ..delimited.clone() }));
        let rows = Rows::Text { object: self.object.clone().into(), grammar, directory };
        let other_quoting = seen.other_quoting(dialect).filter(|_| options.quoting().is_none());
        let is_like_copy = other_quoting == Some(Quoting::Copy) && seen.has_copy_nulls;
        let copy_advice = (is_like_copy && !options.null_texts().iter().any(|t| t == COPY_NULL))
            .then_some("\\N stands for NULL only with quoting => 'copy'");
        let mut file = layout.into_file(survey, rows, options).map_err(|mut error| {
            if let (Some(hint), Some(advice)) = (&mut error.hint, copy_advice) {
                *hint = format!("{hint} {advice}.");
            }
            error
        })?;
        file.notes.extend(self.notes(dialect, file.names.len()));
        file.notes.extend(copy_advice.map(String::from));
        if dialect.quoting == Quoting::Copy {
            file.ty = untyped_with_null("text");
        }
        let has_semicolons = dialect.separator == ";";
        Ok(TextFile { has_semicolons, has_quoting: true, other_quoting, ..file })
    }

    fn notes(&self, dialect: &Dialect, columns: usize) -> Vec<String> {
        let separator = format!("separator {:?}", dialect.separator);
        let is_unusual = dialect.separator != self.head.usual_separator && columns > 1;
        let traits = [
            (is_unusual, separator.as_str()),
            (dialect.is_padded, "a space after each separator"),
            (dialect.quoting == Quoting::Backslash, "a backslash before each inner quote"),
            (dialect.quoting == Quoting::None, "quotes as plain characters"),
        ];
        let found = traits.iter().filter(|(holds, _)| *holds);
        found.map(|(_, what)| format!("read with {what}")).collect()
    }
}

fn is_one_column_of_numbers(file: &TextFile) -> bool {
    matches!(&file.survey.tallies[..], [only] if only.numbers == only.cells)
}

impl<'a> Pass<'a> for FirstPass<'a> {
    type Noted = Noted;

    fn surveyor(&mut self) -> &mut Surveyor<'a> {
        &mut self.surveyor
    }

    fn read(&mut self, text: &mut Decoded, until: u64) -> Result<bool> {
        let layout = &self.parser.delimited.layout;
        let surveyor = &mut self.surveyor;
        self.parser.read(text, until, &mut |parsed| surveyor.add(parsed, |at| layout.name(at)))
    }

    fn has_independent_rows(&self) -> bool {
        self.parser.body.has_independent_rows()
    }

    fn fork(&self) -> Self {
        let parser = self.parser.delimited.later_parser(self.parser.body.first_row);
        Self {
            parser: Parser { seen: Some(Observations::default()), ..parser },
            surveyor: self.surveyor.fork(),
        }
    }

    fn manner(&self) -> String {
        format!("{:?}", (self.parser.delimited, self.parser.body.first_row, self.surveyor.manner()))
    }

    fn into_piece(self, offset: u64, line_ends: u64) -> Piece<Noted> {
        let Body { blank_rows, has_null_rows, .. } = self.parser.body;
        let noted = Noted { seen: self.parser.seen.unwrap_or_default(), blank_rows, has_null_rows };
        Piece { seen: self.surveyor.into_seen(offset), noted, line_ends }
    }

    fn join(&mut self, piece: &Piece<Noted>, start: Position) -> bool {
        // The line after its last line end may be in the piece too.
        if start.line + piece.line_ends >= self.parser.end_line {
            return false;
        }
        let Parser { body, seen, .. } = &mut self.parser;
        body.blank_rows += piece.noted.blank_rows;
        body.has_null_rows |= piece.noted.has_null_rows;
        seen.get_or_insert_default().merge(piece.noted.seen);
        self.surveyor.join(&piece.seen, start);
        true
    }
}

impl Parser<'_> {
    /// Visits the rows that start before an offset. Says whether more may follow.
    fn read(&mut self, text: &mut Decoded, until: u64, visit: VisitParsed<'_>) -> Result<bool> {
        let dialect = &self.delimited.dialect;
        let limit = Limit { offset: until, line: self.end_line };
        while !text.is_at_end() && text.line < self.end_line {
            if text.has_reached(until) {
                return Ok(true);
            }
            if let Some(cells) = self.body.usual_cells()
                && let Some(block) = self.blocks.delimited(text, dialect, cells, limit)
            {
                self.seen.iter_mut().for_each(|seen| seen.add(Parsed::Block(&block)));
                if !visit(Parsed::Block(&block))? {
                    break;
                }
                text.consume_lines(block.length, block.line_ends);
            } else if !self.read_row(text, visit)? {
                break;
            }
        }
        Ok(false)
    }

    /// Reads one row, or more text if that has none whole. Says whether to go on.
    fn read_row(&mut self, text: &mut Decoded, visit: VisitParsed<'_>) -> Result<bool> {
        let Self { delimited, body, seen, row, .. } = self;
        row.start(text.line);
        let length = match delimited.dialect.split(text.text(), text.is_last, row) {
            Ok(length) => length,
            Err(Halt::NeedsMore) => return text.fill().map(|()| true),
            Err(Halt::NeverClosed(place)) => {
                return Err(delimited.bad_quote(text, place, "a quote is never closed"));
            }
            Err(Halt::TextAfterQuote(place)) => {
                seen.iter_mut().for_each(|seen| seen.has_stray_quote = true);
                return Err(delimited.bad_quote(text, place, "text follows a closing quote"));
            }
        };
        let raw = &text.text()[..length];
        let offset = text.position().unwrap_or_default().offset;
        if !delimited.dialect.is_end_marker(raw) {
            match body.take(row, &mut |row| visit(Parsed::Row { row, raw, offset })) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) if error.kind == ErrorKind::InvalidData && seen.is_some() => {
                    return Err(delimited.offering_footer(text, error));
                }
                Err(error) => return Err(error),
            }
        }
        seen.iter_mut().for_each(|seen| seen.add(Parsed::Row { row, raw, offset }));
        text.consume(length);
        Ok(true)
    }
}

impl Delimited {
    /// Visits the rows of `text`, which is some whole rows of data, or else those of all the file.
    pub fn read(
        &self,
        object: &Object,
        text: Option<Decoded>,
        visit: VisitParsed<'_>,
    ) -> Result<()> {
        let (mut parser, mut text) = match text {
            Some(text) => (self.later_parser(self.first_row), text),
            None => self.start(object)?,
        };
        parser.read(&mut text, u64::MAX, visit).map(|_| ())
    }

    /// A parser for the whole table, and the text from where that starts.
    fn start(&self, object: &Object) -> Result<(Parser<'_>, Decoded)> {
        let mut text = Decoded::new(object.stream(1), self.encoding)?;
        text.skip_to_line(self.layout.lines.start)?;
        let end_line = self.layout.lines.end;
        Ok((Parser { body: self.layout.body(), end_line, ..self.later_parser(None) }, text))
    }

    /// A parser for rows of data, which knows of no header and no footer.
    fn later_parser(&self, first_row: Option<(u64, usize)>) -> Parser<'_> {
        Parser {
            delimited: self,
            body: self.layout.later_body(first_row),
            end_line: u64::MAX,
            seen: None,
            row: Row::default(),
            blocks: Blocks::new(self.block_cells),
        }
    }

    /// The error for a fault at `place` in the row that `text` starts with.
    fn bad_quote(&self, text: &mut Decoded, place: usize, fault: &str) -> Error {
        let error = text.at(place, error!(InvalidData, "{fault}"));
        let error = error.with_detail(format!("The row starts on line {}.", text.line)).with_hint(
            "If the file is whole, give quoting => 'none' where a quote is a plain character, or \
             'copy' for the text of PostgreSQL's COPY and MySQL's INTO OUTFILE.",
        );
        self.offering_footer(text, error)
    }

    /// Gives the error about the row that `text` starts with the hint `footer_rows`, if no line from
    /// there on is a row of the table.
    fn offering_footer(&self, text: &mut Decoded, error: Error) -> Error {
        let first = text.line;
        let mut footer_rows = 0;
        let mut row = Row::default();
        while !text.is_at_end() {
            let Ok(length) = text.line_length() else { return error };
            let line = &text.text()[..length];
            if !is_blank(line) {
                row.start(text.line);
                let is_odd = match self.dialect.split(line, true, &mut row) {
                    Ok(_) => !self.layout.could_hold(&row),
                    // A row with a stray quote still has the table's separators.
                    Err(_) => line.split(&self.dialect.separator).count() < self.layout.width(),
                };
                footer_rows = text.line - first + 1;
                if !is_odd || footer_rows > MAX_FOOTER_ROWS {
                    return error;
                }
            }
            text.consume(length);
        }
        match first > self.layout.lines.start + 1 {
            true => error.with_hint(format!(
                "If the file is whole, and its data ends before line {first}, give {}.",
                setting("footer_rows", footer_rows)
            )),
            false => error,
        }
    }
}
