//! One row of a text file. A reader fills the same one again and again.

#[derive(Debug, Clone, Default)]
pub struct Row {
    /// Where it starts, from 1.
    pub line: u64,
    text: String,
    cells: Vec<(usize, usize, Sort)>,
}

#[derive(Debug, Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub sort: Sort,
}

/// How a file holds a cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Null,
    /// As a person wrote it. Empty, it is NULL.
    Text,
    /// As [`Self::Text`], but even empty it shows that there is a row.
    Quoted,
    /// A cell of a file that has a mark for NULL. Empty, it is not NULL.
    Verbatim,
    /// A string of JSON. Empty, it is not NULL.
    String,
    /// A value with a type of its own, in the standard spelling.
    Exact,
    /// A workbook's number, in the standard spelling.
    Float,
}

impl Cell<'_> {
    pub const NULL: Self = Self { text: "", sort: Sort::Null };

    #[inline(always)]
    pub fn unless_null(self, null_texts: &[String]) -> Option<Self> {
        let is_null = self.sort == Sort::Null
            || (self.text.is_empty() && !matches!(self.sort, Sort::String | Sort::Verbatim))
            || null_texts.iter().any(|null| null == self.text);
        (!is_null).then_some(self)
    }
}

impl Sort {
    /// Whether the spelling is the writer's.
    pub fn is_written(self) -> bool {
        !matches!(self, Self::Exact | Self::Float)
    }
}

impl Row {
    pub fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.cells.clear();
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn push(&mut self, text: &str, sort: Sort) {
        self.cells.push((self.text.len(), self.text.len() + text.len(), sort));
        self.text.push_str(text);
    }

    /// Adds the cells of a line that has no quotes. `separator` is ASCII.
    pub fn push_all(&mut self, line: &str, separator: u8) {
        let base = self.text.len();
        let mut start = base;
        self.text.push_str(line);
        for end in memchr::memchr_iter(separator, line.as_bytes()) {
            self.cells.push((start, base + end, Sort::Text));
            start = base + end + 1;
        }
        self.cells.push((start, self.text.len(), Sort::Text));
    }

    /// Adds to the cell that was pushed last.
    pub fn extend(&mut self, text: &str) {
        self.text.push_str(text);
        if let Some((_, end, _)) = self.cells.last_mut() {
            *end += text.len();
        }
    }

    /// Says whether the cell had been set before.
    pub fn set(&mut self, index: usize, text: &str, sort: Sort) -> bool {
        self.widen(index + 1);
        let cell = (self.text.len(), self.text.len() + text.len(), sort);
        self.text.push_str(text);
        let (start, end, _) = std::mem::replace(&mut self.cells[index], cell);
        end > start
    }

    pub fn widen(&mut self, width: usize) {
        self.cells.resize(width.max(self.width()), (0, 0, Sort::Null));
    }

    /// Empty beyond the row's end.
    pub fn text(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", |(start, end, _)| &self.text[*start..*end])
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|index| self.text(index))
    }

    /// NULL beyond the row's end.
    pub fn cell(&self, index: usize) -> Cell<'_> {
        let cell = |(start, end, sort): &(usize, usize, Sort)| Cell {
            text: &self.text[*start..*end],
            sort: *sort,
        };
        self.cells.get(index).map_or(Cell::NULL, cell)
    }

    pub fn is_filled(&self, index: usize) -> bool {
        !self.text(index).trim().is_empty()
    }

    pub fn filled(&self) -> usize {
        (0..self.width()).filter(|index| self.is_filled(*index)).count()
    }

    /// The number of cells up to the last that is filled.
    pub fn filled_width(&self) -> usize {
        (0..self.width()).rfind(|index| self.is_filled(*index)).map_or(0, |last| last + 1)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.iter().all(|(start, end, _)| start == end)
    }

    pub fn quoted(&self) -> usize {
        self.cells.iter().filter(|(_, _, sort)| *sort == Sort::Quoted).count()
    }
}
