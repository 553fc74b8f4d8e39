//! One or more files as a table.

mod columns;
mod headers;
mod offsets;
mod partitions;
mod recent;
mod row_groups;
mod share;
mod survey;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_stream::try_stream;
use concord_connectors::{Batches, Column, MAX_BATCH_BYTES, batch_bytes};
use concord_error::{Result, error};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use self::columns::{Slot, Union};
pub use self::offsets::DigestedTables;
use self::offsets::Mode;
pub use self::recent::RecentTables;
pub use self::row_groups::ParquetShare;
pub use self::share::TextShare;
pub use self::survey::Guess;
use self::survey::Survey;
use crate::format::{self, Content};
use crate::parquet::Text;
use crate::spelling::{Currencies, ReadAs, Spelling};
use crate::store::Object;
use crate::text::{Cell, Reach, Sort, Stretch, TextFile};
use crate::{KeyFilter, Member, Partner, Sink, Subset, TextOptions, blocking, counted};

/// Files are opened this many at a time, since on S3 that is mostly waiting.
const OPEN_AT_ONCE: usize = 8;
const READ_AT_ONCE: usize = 3;
const BATCHES_IN_FLIGHT: usize = 2;
/// Enough for a whole segment of a text file, so that several are read side by side.
const SEGMENT_BATCHES_IN_FLIGHT: usize = 16;
/// Those in flight, the one that is being made and the one that is being used.
const BATCHES_HELD: usize = BATCHES_IN_FLIGHT + 2;
const FILES_TO_DESCRIBE: usize = 4;
const COUNTED_BATCH_ROWS: u64 = 8192;

#[derive(Debug, Clone)]
pub struct FileTable {
    files: Arc<Files>,
    /// What a check reads each column as. One with no partner is read as plain SQL reads it.
    partners: Option<Vec<Option<ReadAs>>>,
    mode: Mode,
}

#[derive(Debug)]
struct Files {
    /// At least one.
    parts: Vec<Part>,
    columns: Vec<Column>,
    /// For the columns whose type the files declare.
    fields: Vec<Option<Field>>,
    options: TextOptions,
    notes: Vec<String>,
    describes_only: bool,
    /// `parts` is all of them.
    is_whole: bool,
    survey: Survey,
}

#[derive(Debug)]
struct Part {
    member: Member,
    content: Content,
    /// For each column of the table.
    slots: Vec<Slot>,
    /// The size of the text in the files before it.
    base: u64,
}

impl FileTable {
    /// With `describes_only` it is only to be described, and the start of a few files will do.
    pub async fn open(
        mut members: Vec<Member>,
        options: TextOptions,
        describes_only: bool,
    ) -> Result<Self> {
        options.check()?;
        let count = members.len();
        let reach = Reach::new(count, describes_only);
        members.truncate(if describes_only { FILES_TO_DESCRIBE } else { count });
        let (mut union, mut parts) = (Union::default(), Vec::new());
        let shared = options.clone();
        let open = move |member: Member| {
            let options = shared.clone();
            blocking(move |stop| match format::open(&member.object, &options, reach, stop) {
                Ok(content) => Ok((member, content)),
                Err(error) => Err(member.object.add_context(error)),
            })
        };
        let mut opened = stream::iter(members).map(open).buffered(OPEN_AT_ONCE).boxed();
        while let Some((member, content)) = opened.try_next().await? {
            let slots =
                union.add(&member, &content).map_err(|error| member.object.add_context(error))?;
            let base = parts.last().map_or(0, Part::end);
            parts.push(Part { member, content, slots, base });
        }
        let (columns, fields, mut notes) = union.finish(&mut parts)?;
        if count > 1 {
            notes.insert(0, format!("read from {}", counted(count as u64, "file")));
        }
        let is_whole = parts.len() == count;
        let survey = Survey::default();
        let mut files =
            Files { parts, columns, fields, options, notes, describes_only, is_whole, survey };
        files.survey = files.take_survey()?;
        let table = Self { files: Arc::new(files), partners: None, mode: Mode::Plain };
        match table.leftovers().into_iter().next() {
            Some(leftover) if table.files.options.partner != Partner::Pending => {
                Err(leftover.refusal)
            }
            _ => Ok(table),
        }
    }

    /// As checks see them: those of a text file and of partitions have no type.
    pub fn columns(&self) -> &[Column] {
        &self.files.columns
    }

    /// The number of rows, unless the table is only to be described.
    pub fn rows(&self) -> Option<u64> {
        let rows = self.files.parts.iter().map(|part| part.rows(self.files.describes_only));
        rows.sum::<Option<u64>>().filter(|_| self.files.is_whole)
    }

    /// What was detected, beyond the usual.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.files.notes.clone();
        notes.extend(self.files.remarks());
        notes.extend(self.partners.iter().flat_map(|partners| self.files.spelling_notes(partners)));
        notes
    }

    /// The columns as plain SQL sees them.
    pub fn sql_schema(&self) -> SchemaRef {
        let survey = &self.files.survey;
        let field = |(index, declared): (usize, &Option<Field>)| {
            let column = &self.files.columns[index];
            let ty = survey.types[index].as_ref().unwrap_or(&column.ty);
            declared.clone().unwrap_or_else(|| concord_udfs::field(&column.name, ty, true))
        };
        Arc::new(Schema::new(self.files.fields.iter().enumerate().map(field).collect::<Vec<_>>()))
    }

    /// What a column with no type holds, for when its partner has none either.
    pub fn guess(&self, column: usize) -> Guess {
        self.files.guess(&self.files.survey, column)
    }

    /// The currency signs among the numbers of a column with no type.
    pub fn currencies(&self, column: usize) -> Currencies {
        self.files.survey.totals[column].currencies
    }

    /// The same files, with the cells of each of these columns spelled for that kind. A column whose
    /// spelling is in doubt is an error only when it is scanned.
    pub fn read_as(&self, kinds: &[(usize, ReadAs)]) -> Self {
        let mut partners = vec![None; self.columns().len()];
        kinds.iter().for_each(|(column, kind)| partners[*column] = Some(*kind));
        Self { files: Arc::clone(&self.files), partners: Some(partners), mode: Mode::Plain }
    }

    /// Whether each file has one value for the column, from its folders.
    pub fn is_partition(&self, column: usize) -> bool {
        self.files.parts.iter().all(|part| !matches!(part.slots[column], Slot::Stored(_)))
    }

    /// For columns that are partitions, a row for each file. Positions are as for [`Self::scan`].
    pub fn partitions(&self, columns: &[usize]) -> Result<RecordBatch> {
        let array = |position: &usize| -> Result<ArrayRef> {
            let values = self.files.parts.iter().map(|part| self.constant(part, *position));
            Ok(Arc::new(values.collect::<Result<StringArray>>()?))
        };
        batch(columns.iter().map(array).collect::<Result<_>>()?, self.files.parts.len())
    }

    /// Changes whenever one of the files does, or the way in which they are read. `None` if that is
    /// not certain.
    pub fn version(&self) -> Option<String> {
        let versions = self.files.parts.iter().map(|part| part.member.object.version());
        let versions = versions.collect::<Option<Vec<_>>>()?;
        Some(concord_canon::md5_hex(format!("{versions:?} {:?}", self.files.options)))
    }

    /// The columns at these positions, from the files that `is_wanted` by their number. Past the last
    /// column they start again, spelled for the types of [`Self::sql_schema`].
    pub fn scan(
        &self,
        columns: Vec<usize>,
        subset: Subset,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Batches<'static> {
        let parts = self.files.parts.iter().enumerate().filter(|(index, _)| is_wanted(*index));
        let has_marks = columns.last() == Some(&(2 * self.columns().len()));
        let stretches = |(index, part)| {
            let stretches = match self.needs_no_reading(part, &columns, has_marks) {
                true => vec![Stretch::WholeFile],
                false => self.stretches(part),
            };
            stretches.into_iter().map(move |stretch| (index, stretch))
        };
        let wanted: Vec<_> = parts.flat_map(stretches).collect();
        let (table, columns) = (Arc::new(self.clone()), Arc::new(columns));
        let start = move |(index, stretch): (usize, Stretch)| {
            let (table, columns) = (Arc::clone(&table), Arc::clone(&columns));
            let subset = subset.clone();
            let in_flight = match stretch {
                Stretch::WholeFile => BATCHES_IN_FLIGHT,
                _ => SEGMENT_BATCHES_IN_FLIGHT,
            };
            let object = table.files.parts[index].member.object.clone();
            std::future::ready(in_batches(object, in_flight, move |sink| {
                table.read(index, &stretch, &columns, subset, sink)
            }))
        };
        stream::iter(wanted).map(start).buffered(READ_AT_ONCE).flatten().boxed()
    }

    /// Whether the number of a file's rows is all that a scan needs of it.
    fn needs_no_reading(&self, part: &Part, positions: &[usize], has_marks: bool) -> bool {
        let width = self.columns().len();
        let is_stored = |position: &usize| matches!(part.slots[position % width], Slot::Stored(_));
        !has_marks
            && !positions.iter().any(is_stored)
            && part.rows(self.files.describes_only).is_some()
    }

    /// The column at a position of a scan, and how one file spells it.
    fn spelling(&self, part: &Part, position: usize) -> Result<(usize, Spelling)> {
        let (files, width) = (&self.files, self.columns().len());
        let column = position % width;
        let own = || Some(ReadAs::from(files.survey.types[column].as_ref()?.kind));
        let kind = match &self.partners {
            _ if position >= width => own(),
            Some(partners) => partners[column].or_else(own),
            None => None,
        };
        let clues = files.clues(&files.survey, part, column);
        let spelling = kind.zip(clues).map(|(kind, clues)| clues.spelling(kind)).transpose()?;
        Ok((column, spelling.unwrap_or(Spelling::AsItIs)))
    }

    /// The value of a column that is not in the file itself.
    fn constant(&self, part: &Part, position: usize) -> Result<Option<String>> {
        let (column, spelling) = self.spelling(part, position)?;
        let read = |text: &str| {
            spelling.read(Cell { text, sort: Sort::Text }, &mut String::new()).to_owned()
        };
        Ok(part.partition(column).map(read))
    }

    fn read(
        &self,
        index: usize,
        stretch: &Stretch,
        positions: &[usize],
        subset: Subset,
        sink: Sink<'_>,
    ) -> Result<()> {
        let part = &self.files.parts[index];
        let (positions, marking) = match positions.split_last() {
            Some((last, others)) if *last == 2 * self.columns().len() => {
                (others, Some(self.marking(index)))
            }
            _ => (positions, None),
        };
        let (mut stored, mut constants) = (Vec::new(), Vec::new());
        let mut repeated = Vec::new();
        for (place, position) in positions.iter().enumerate() {
            let (column, spelling) = self.spelling(part, *position)?;
            repeated.extend(self.repeated_partition(part, column)?.map(|check| (place, check)));
            match part.slots[column] {
                Slot::Stored(index) => stored.push((index, spelling)),
                _ => {
                    let declared = self.files.fields[column].as_ref();
                    let data_type = declared.map_or(DataType::Utf8, |own| own.data_type().clone());
                    constants.push((place, self.constant(part, *position)?, data_type));
                }
            }
        }
        let mut complete = |mut arrays: Vec<ArrayRef>, rows: usize| {
            for (place, value, data_type) in &constants {
                let array: ArrayRef = match value {
                    Some(text) => {
                        Arc::new(StringArray::from_iter_values(std::iter::repeat_n(text, rows)))
                    }
                    None => new_null_array(data_type, rows),
                };
                arrays.insert(*place, array);
            }
            repeated.iter().try_for_each(|(place, check)| check.verify(&arrays[*place]))?;
            sink(arrays, rows)
        };
        match (&part.content, part.rows(self.files.describes_only)) {
            (_, Some(rows)) if self.needs_no_reading(part, positions, marking.is_some()) => {
                (0..rows).step_by(COUNTED_BATCH_ROWS as usize).try_for_each(|done| {
                    complete(Vec::new(), (rows - done).min(COUNTED_BATCH_ROWS) as usize)
                })
            }
            (Content::Text(file), _) => file.read(stretch, &stored, marking, &mut complete),
            (Content::Parquet(file), _) => {
                let key_filter = subset.key_filter.and_then(|key_filter| {
                    match part.slots.get(key_filter.column)? {
                        Slot::Stored(column) => Some(KeyFilter { column: *column, ..key_filter }),
                        _ => None,
                    }
                });
                let columns: Vec<_> = stored.iter().map(|(index, _)| *index).collect();
                let text =
                    if repeated.is_empty() { self.text_for(positions) } else { Text::WrittenOut };
                file.read(&columns, &Subset { key_filter, ..subset }, text, &mut complete)
            }
        }
    }
}

impl Part {
    fn rows(&self, describes_only: bool) -> Option<u64> {
        match &self.content {
            Content::Parquet(file) => Some(file.rows),
            Content::Text(file) => (!describes_only).then_some(file.survey.rows),
        }
    }

    /// Where its text ends among that of all the files.
    fn end(&self) -> u64 {
        self.base + self.text().map_or(0, TextFile::size)
    }

    fn partition(&self, column: usize) -> Option<&str> {
        match self.slots[column] {
            Slot::Partition(index) => self.member.partitions[index].1.as_deref(),
            _ => None,
        }
    }
}

/// The batches that `read` makes of a file, on a thread that starts at once.
fn in_batches(
    object: Object,
    in_flight: usize,
    read: impl FnOnce(Sink<'_>) -> Result<()> + Send + 'static,
) -> Batches<'static> {
    let (sender, mut receiver) = mpsc::channel(in_flight);
    let reading = blocking(move |_| {
        let unread = |_| error!(Canceled, "nobody is reading the result");
        let long_rows = object.memory.reserve("a long row");
        let mut sink = |arrays, rows| {
            let batch = batch(arrays, rows)?;
            let bytes = batch_bytes(&batch);
            if bytes > MAX_BATCH_BYTES {
                long_rows.grow_to(BATCHES_HELD * bytes)?;
            }
            sender.blocking_send(batch).map_err(unread)
        };
        read(&mut sink).map_err(|error| object.add_context(error))
    });
    Box::pin(try_stream! {
        while let Some(batch) = receiver.recv().await {
            yield batch;
        }
        reading.await?;
    })
}

fn batch(arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let field = |(index, array): (usize, &ArrayRef)| {
        Field::new(index.to_string(), array.data_type().clone(), true)
    };
    let schema = Schema::new(arrays.iter().enumerate().map(field).collect::<Vec<_>>());
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(schema), arrays, &options)
        .map_err(|cause| error!(InvalidData, "its columns do not fit together: {cause}"))
}
