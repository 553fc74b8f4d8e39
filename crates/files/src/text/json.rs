//! JSON: objects one after another, an array of them, or an object that holds such an array. Every
//! key of any row is a column. Numbers keep their digits, and nested values their text.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use concord_canon::JsonMembers;
use concord_error::{Error, Result, error};
use encoding_rs::Encoding;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::block::{Blocks, Limit, Opening};
use super::decode::{Decoded, Position};
use super::pieces::{self, Pass, Piece};
use super::row::{Row, Sort};
use super::survey::Surveyor;
use super::{
    Grammar, Leftover, Parsed, Reach, Remarks, Rows, TextFile, VisitParsed, untyped_with_null,
};
use crate::store::Object;
use crate::{Stop, TextOptions, listed, setting};

/// An object whose keys are data has no end of them.
const MAX_COLUMNS: usize = 10_000;

/// How the rows of one file are read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Json {
    /// Only a file in UTF-8 is read by another process.
    #[serde(skip)]
    encoding: Option<&'static Encoding>,
    /// The key of the array of rows, in a file that is one object.
    wrapper: Option<String>,
    keys: Keys,
    block_cells: usize,
}

/// The keys of all the rows so far, in the order in which they first came.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Keys {
    pub names: Vec<String>,
    pub openings: Vec<Opening>,
    positions: HashMap<String, usize>,
}

/// Reads rows on from some place.
struct Parser {
    json: Json,
    /// Some rows are items of an array, and so cannot be read by themselves.
    has_arrays: bool,
    row: Row,
    blocks: Blocks,
}

struct FirstPass<'a> {
    parser: Parser,
    surveyor: Surveyor<'a>,
}

/// Takes rows with the names of their cells, and says whether to go on.
type VisitNamed<'a> = &'a mut dyn FnMut(Parsed<'_>, &[String]) -> Result<bool>;

impl TextFile {
    /// With `may_be_wrapped`, a file that is one object may hold its rows in an array.
    pub fn from_json(
        object: Object,
        may_be_wrapped: bool,
        options: &TextOptions,
        reach: Reach,
        stop: &Stop,
    ) -> Result<Self> {
        let mut json = Json {
            encoding: options.encoding(),
            wrapper: None,
            keys: Keys::default(),
            block_cells: reach.block_cells,
        };
        let mut leftovers = Vec::new();
        if may_be_wrapped && let Some(members) = json.members_of_lone_object(&object, stop)? {
            json.wrapper = members.wrapper(options.sheet())?;
            if let Some(wrapper) = json.wrapper.as_deref().filter(|_| !members.has(options.sheet()))
            {
                leftovers.extend(members.beside(wrapper));
            }
        }
        let text = json.text(&object)?;
        let remarks = Remarks { encoding: text.encoding(), ..Remarks::default() };
        let mut pass =
            FirstPass { parser: json.parser(), surveyor: Surveyor::new(options, reach, stop) };
        let directory = Box::new(pieces::survey(&mut pass, &object, text)?);
        let json = pass.parser.json;
        let names = json.keys.names.clone();
        let survey = pass.surveyor.finish(names.len(), remarks);
        let notes = json.wrapper.iter().map(|key| format!("the rows are in \"{key}\"")).collect();
        let rows =
            Rows::Text { object: object.into(), grammar: Grammar::Json(json.into()), directory };
        let file = Self::new(names, survey, rows, options);
        Ok(Self { ty: untyped_with_null("json value"), notes, leftovers, ..file })
    }
}

/// The members of a file that is one object.
struct Members(Vec<Member>);

struct Member {
    key: String,
    is_array: bool,
    has_rows: bool,
    digest: u64,
}

impl Members {
    /// Whether `key` is that of an array.
    fn has(&self, key: Option<&str>) -> bool {
        self.0.iter().any(|member| member.is_array && Some(member.key.as_str()) == key)
    }

    /// The key of the rows. With none, the object is itself a row.
    fn wrapper(&self, wanted: Option<&str>) -> Result<Option<String>> {
        if self.has(wanted) {
            return Ok(wanted.map(Into::into));
        }
        let tables = self.0.iter().filter(|member| member.has_rows);
        match tables.map(|member| member.key.as_str()).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [key] => Ok(Some(key.into())),
            ref keys => Err(error!(Ambiguous, "it has rows in each of {}", listed(keys))
                .with_hint("Give sheet, with one of these keys.")),
        }
    }

    /// The members other than the rows, if there are any.
    fn beside(&self, wrapper: &str) -> Option<Leftover> {
        let others = self.0.iter().filter(|member| member.key != wrapper);
        let mut others: Vec<_> =
            others.map(|member| (member.key.as_str(), member.digest)).collect();
        let keys: Vec<_> = others.iter().map(|(key, _)| *key).collect();
        others.sort_unstable();
        let mut content = DefaultHasher::new();
        others.hash(&mut content);
        let refusal =
            error!(Ambiguous, "it has {} beside the rows in \"{wrapper}\"", listed(&keys))
                .with_hint(format!(
                    "To read the rows alone, give {}. To read the whole object as one \
                     row, call the file .jsonl.",
                    setting("sheet", wrapper)
                ));
        (!keys.is_empty()).then(|| Leftover::new(&content, refusal))
    }
}

impl<'a> Pass<'a> for FirstPass<'a> {
    /// The keys, and whether there were arrays.
    type Noted = (Keys, bool);

    fn surveyor(&mut self) -> &mut Surveyor<'a> {
        &mut self.surveyor
    }

    fn read(&mut self, text: &mut Decoded, until: u64) -> Result<bool> {
        let surveyor = &mut self.surveyor;
        self.parser
            .read(text, until, &mut |parsed, names| surveyor.add(parsed, |at| names[at].clone()))
    }

    fn has_independent_rows(&self) -> bool {
        !self.parser.has_arrays
    }

    fn fork(&self) -> Self {
        Self { parser: self.parser.json.parser(), surveyor: self.surveyor.fork() }
    }

    fn manner(&self) -> String {
        let Json { wrapper, keys, block_cells, .. } = &self.parser.json;
        format!("{:?}", (wrapper, &keys.names, block_cells, self.surveyor.manner()))
    }

    fn into_piece(self, offset: u64, line_ends: u64) -> Piece<Self::Noted> {
        let noted = (self.parser.json.keys, self.parser.has_arrays);
        Piece { seen: self.surveyor.into_seen(offset), noted, line_ends }
    }

    /// A key that was new to the piece must have got the position that it has in the file.
    fn join(&mut self, piece: &Piece<Self::Noted>, start: Position) -> bool {
        let keys = &mut self.parser.json.keys;
        let (in_piece, has_arrays) = &piece.noted;
        if !keys.names.starts_with(&in_piece.names) {
            if !in_piece.names.starts_with(&keys.names) {
                return false;
            }
            keys.clone_from(in_piece);
        }
        self.parser.has_arrays |= has_arrays;
        self.surveyor.join(&piece.seen, start);
        true
    }
}

impl Parser {
    /// Visits the rows that start before an offset, or whose array does. Says whether more may follow.
    fn read(&mut self, text: &mut Decoded, until: u64, visit: VisitNamed<'_>) -> Result<bool> {
        let Self { json: Json { wrapper, keys, .. }, has_arrays, row, blocks } = self;
        let mut scanner = Scanner(text);
        while let Some(first) = scanner.peek()? {
            if scanner.0.has_reached(until) {
                return Ok(true);
            }
            let limit = Limit { offset: until, line: u64::MAX };
            if wrapper.is_none()
                && let Some(block) = blocks.json(scanner.0, keys, limit)
            {
                if !visit(Parsed::Block(&block), &keys.names)? {
                    break;
                }
                scanner.0.consume_lines(block.length, block.line_ends);
                continue;
            }
            let is_in_array = wrapper.is_some() || first == b'[';
            *has_arrays |= is_in_array;
            let mut read_row = |scanner: &mut Scanner<'_>| {
                let length = scanner.row(keys, row)?;
                let raw = if is_in_array { "" } else { &scanner.0.text()[..length] };
                let offset = scanner.0.position().unwrap_or_default().offset;
                let goes_on = visit(Parsed::Row { row, raw, offset }, &keys.names);
                scanner.0.consume(length);
                goes_on
            };
            let goes_on = match (&*wrapper, first) {
                (Some(wrapper), _) => {
                    scanner.members(&mut |scanner, key| match key == *wrapper {
                        true => scanner.items(*b"[]", &mut read_row),
                        false => scanner.skip(&mut |_| Ok(())).map(|()| true),
                    })?
                }
                (None, b'[') => scanner.items(*b"[]", &mut read_row)?,
                (None, _) => read_row(&mut scanner)?,
            };
            if !goes_on {
                break;
            }
        }
        Ok(false)
    }
}

impl Json {
    /// Visits the rows of `text`, which is some whole rows, or else those of all the file.
    pub fn read(
        &self,
        object: &Object,
        text: Option<Decoded>,
        visit: VisitParsed<'_>,
    ) -> Result<()> {
        let mut text = text.map_or_else(|| self.text(object), Ok)?;
        self.parser().read(&mut text, u64::MAX, &mut |parsed, _| visit(parsed)).map(|_| ())
    }

    fn text(&self, object: &Object) -> Result<Decoded> {
        Decoded::new(object.stream(1), self.encoding)
    }

    fn parser(&self) -> Parser {
        let blocks = Blocks::new(self.block_cells);
        Parser { json: self.clone(), has_arrays: false, row: Row::default(), blocks }
    }

    /// `None` unless the file is one object.
    fn members_of_lone_object(&self, object: &Object, stop: &Stop) -> Result<Option<Members>> {
        let mut text = self.text(object)?;
        let mut scanner = Scanner(&mut text);
        if scanner.peek()? != Some(b'{') {
            return Ok(None);
        }
        let mut members = Vec::new();
        scanner.members(&mut |scanner, key| {
            let is_array = scanner.peek()? == Some(b'[');
            let mut has_rows = false;
            let mut content = DefaultHasher::new();
            is_array.hash(&mut content);
            scanner.skip(&mut |text| {
                has_rows |= is_array && text.starts_with('{');
                text.trim_end().hash(&mut content);
                stop.check()
            })?;
            members.push(Member { key, is_array, has_rows, digest: content.finish() });
            Keys::check_count(members.len()).map(|()| true)
        })?;
        Ok(scanner.peek()?.is_none().then_some(Members(members)))
    }
}

/// Finds where each value ends, so that only one is in memory at a time.
struct Scanner<'t>(&'t mut Decoded);

impl Scanner<'_> {
    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let text = self.0.text();
            self.0.consume(text.len() - text.trim_ascii_start().len());
            match self.0.text().bytes().next() {
                None if !self.0.is_last => self.0.fill()?,
                next => return Ok(next),
            }
        }
    }

    fn take(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.0.consume(usize::from(is_next));
        Ok(is_next)
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.take(byte)? { Ok(()) } else { Err(self.unexpected(&format!("`{}`", byte as char))) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let fault = match self.0.text().chars().next() {
            Some(found) => error!(InvalidData, "the JSON has {found:?} where {wanted} should be"),
            None => error!(InvalidData, "the JSON is cut off where {wanted} should be"),
        };
        self.0.at(0, fault)
    }

    /// Has `item` read each item between two brackets, until it says to stop.
    fn items(
        &mut self,
        [open, close]: [u8; 2],
        item: &mut dyn FnMut(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        self.expect(open)?;
        let mut is_first = true;
        while !self.take(close)? {
            if !std::mem::take(&mut is_first) {
                self.expect(b',')?;
            }
            if !item(self)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn members(
        &mut self,
        member: &mut dyn FnMut(&mut Self, String) -> Result<bool>,
    ) -> Result<bool> {
        self.items(*b"{}", &mut |scanner| {
            let length = scanner.value()?;
            let key: String = scanner.parse(length)?;
            scanner.0.consume(length);
            scanner.expect(b':')?;
            member(scanner, key)
        })
    }

    /// Passes over a value. `saw` gets its text, or that of each item if it is an array.
    fn skip(&mut self, saw: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        let mut skip_one = |scanner: &mut Self| {
            let length = scanner.value()?;
            scanner.parse::<IgnoredAny>(length)?;
            saw(&scanner.0.text()[..length])?;
            scanner.0.consume(length);
            Ok(true)
        };
        match self.peek()? {
            Some(b'[') => self.items(*b"[]", &mut skip_one).map(|_| ()),
            _ => skip_one(self).map(|_| ()),
        }
    }

    /// Brings the next value into the window, and gives its length.
    fn value(&mut self) -> Result<usize> {
        self.peek()?;
        loop {
            match extent(self.0.text().as_bytes()) {
                Some(length) => return Ok(length),
                None if self.0.is_last => return Ok(self.0.text().trim_end().len()),
                None => self.0.fill()?,
            }
        }
    }

    fn parse<'a, T: Deserialize<'a>>(&'a self, length: usize) -> Result<T> {
        serde_json::from_str(&self.0.text()[..length]).map_err(|cause| {
            let (line, text) = (self.0.line + cause.line().max(1) as u64 - 1, cause.to_string());
            let fault = if cause.is_eof() { "cut off" } else { "not valid" };
            let what = text.split(" at line ").next().unwrap_or_default();
            let error = error!(InvalidData, "line {line}: the JSON is {fault}: {what}");
            error.with_detail(format!("The value starts on line {}.", self.0.line))
        })
    }

    /// Parses the next row, and gives the length of its text.
    fn row(&mut self, keys: &mut Keys, row: &mut Row) -> Result<usize> {
        if self.peek()? != Some(b'{') {
            return Err(self.unexpected("a row").with_hint("Each row must be an object."));
        }
        let length = self.value()?;
        row.start(self.0.line);
        let at_row = |error: Error| self.0.at(0, error);
        for (place, (key, value)) in
            self.parse::<JsonMembers<'_>>(length)?.0.into_iter().enumerate()
        {
            let index = keys.position(&key, place).map_err(at_row)?;
            let text = value.get();
            let was_set = match text.as_bytes() {
                b"null" => row.set(index, text, Sort::Null),
                [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
                    row.set(index, &text[1..text.len() - 1], Sort::String)
                }
                [b'"', ..] => {
                    let string = serde_json::from_str::<String>(text).map_err(|_| {
                        at_row(error!(InvalidData, "the text of \"{key}\" is not valid Unicode"))
                    })?;
                    row.set(index, &string, Sort::String)
                }
                _ => row.set(index, text, Sort::Exact),
            };
            if was_set {
                return Err(at_row(error!(InvalidData, "a row has key \"{key}\" twice")));
            }
        }
        Ok(length)
    }
}

/// The length of the value that `text` starts with, or of enough to show that it is not one.
pub fn extent(text: &[u8]) -> Option<usize> {
    let (mut depth, mut in_string, mut at) = (0_usize, false, 0);
    while let Some(byte) = text.get(at) {
        at += 1;
        match (in_string, byte) {
            (true, b'\\') => at += 1,
            (true, b'\n') => return Some(at),
            (true, b'"') if depth == 0 => return Some(at),
            (_, b'"') => in_string = !in_string,
            (false, b'{' | b'[') => depth += 1,
            (false, b',' | b':' | b'}' | b']') if depth == 0 => return Some((at - 1).max(1)),
            (false, b'}' | b']') if depth == 1 => return Some(at),
            (false, b'}' | b']') => depth -= 1,
            _ => {}
        }
    }
    None
}

impl Keys {
    fn check_count(keys: usize) -> Result<()> {
        match keys > MAX_COLUMNS {
            true => {
                Err(error!(LimitExceeded, "the rows have more than {MAX_COLUMNS} different keys"))
            }
            false => Ok(()),
        }
    }

    pub fn find(&self, key: &str) -> Option<usize> {
        self.positions.get(key).copied()
    }

    /// Most rows have their keys in the same order, so `likely` is tried first.
    fn position(&mut self, key: &str, likely: usize) -> Result<usize> {
        if self.names.get(likely).is_some_and(|name| name == key) {
            return Ok(likely);
        }
        if let Some(position) = self.find(key) {
            return Ok(position);
        }
        Self::check_count(self.names.len() + 1)?;
        self.positions.insert(key.into(), self.names.len());
        self.names.push(key.into());
        self.openings.push(Opening::new(key));
        Ok(self.names.len() - 1)
    }
}
