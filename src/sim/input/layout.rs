//! Finds the table in a CSV file: its separator, its header and its time column.

use std::borrow::Cow;

use jiff::civil::Date;

use super::number::Number;
use super::stamp::{self, Stamp, Zone};
use super::{BadTrace, Decimal, quote};

/// The rows that are looked at.
const SAMPLE: usize = 200;
/// A number this large is a time since the epoch, if any in its row is.
const EPOCH: f64 = 1e8;
/// In order of choice: a comma may also be a decimal mark.
const SEPARATORS: [u8; 3] = *b"\t;,";

/// A row that is not empty, without its empty last cells.
#[derive(Debug, Clone)]
pub(super) struct Row {
    pub(super) line: u64,
    pub(super) cells: Vec<String>,
}

impl Row {
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

pub(super) fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true);
    // Text has no invalid bytes and reading it cannot fail, so no record is an error.
    reader.from_reader(text.as_bytes()).into_records().flatten().filter_map(move |record| {
        let position = record.position()?;
        let before = text.as_bytes().get(usize::try_from(position.byte()).ok()?..)?;
        let empty_lines = before.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
        let empty_lines = empty_lines.filter(|byte| **byte == b'\n').count();
        let mut cells: Vec<String> = record.iter().map(|cell| unquote(cell).to_owned()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        Some(Row { line: position.line() + empty_lines as u64, cells })
    })
}

/// Takes off padding, and the quotes that padding or Excel's `="..."` hid from the CSV reader.
fn unquote(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| {
        c.is_whitespace() || ['\u{200b}', '\u{feff}', '\u{1a}'].contains(&c)
    });
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
    quoted.and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
}

/// Where a row keeps its time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct TimeColumn {
    pub(super) column: usize,
    /// The time of day, where it stands apart from the date.
    clock: Option<usize>,
    /// For a column of numbers: what they count.
    count: Option<Count>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Count {
    Epoch,
    /// Units of this many seconds since the start.
    Elapsed(f64),
    /// A spreadsheet's date that lost its format: days since the end of 1899.
    SerialDays,
}

impl TimeColumn {
    pub(super) fn takes(self, column: usize) -> bool {
        column == self.column || Some(column) == self.clock
    }

    pub(super) fn text(self, row: &Row) -> Cow<'_, str> {
        match self.clock {
            Some(clock) => format!("{} {}", row.cell(self.column), row.cell(clock)).into(),
            None => row.cell(self.column).into(),
        }
    }

    pub(super) fn read(self, row: &Row) -> Option<Stamp> {
        let text = self.text(row);
        let Some(count) = self.count else { return stamp::parse(&text) };
        let number = bare_number(&text)?;
        let seconds = match count {
            Count::Epoch => stamp::from_epoch(number)?,
            Count::Elapsed(unit) => number * unit,
            Count::SerialDays => ((number - 25_569.0) * 86_400.0).round(),
        };
        stamp::exact(seconds, if count == Count::SerialDays { Zone::Missing } else { Zone::Utc })
    }

    /// The time column of a row, if it also has a value. `above` may be its header.
    fn find(row: &Row, above: Option<&Row>) -> Option<Self> {
        let columns = || 0..row.cells.len();
        let found = match columns().find(|column| stamp::parse(row.cell(*column)).is_some()) {
            Some(column) => {
                let clock = columns().find(|other| stamp::is_time_of_day(row.cell(*other)));
                Self {
                    column,
                    clock: clock.filter(|_| !row.cell(column).contains(':')),
                    count: None,
                }
            }
            None => Self::find_counted(row, above)?,
        };
        found.has_value_beside(row).then_some(found)
    }

    fn has_value_beside(self, row: &Row) -> bool {
        (0..row.cells.len()).any(|at| !self.takes(at) && Number::parse(row.cell(at)).is_some())
    }

    /// The column that most rows have a time in, and how many do.
    fn find_in(sample: &[Row]) -> Option<(Self, usize)> {
        let above = [None].into_iter().chain(sample.iter().map(Some));
        let found = sample.iter().zip(above).filter_map(|(row, above)| Self::find(row, above));
        let readable = |time: Self| sample.iter().filter(|row| time.read(row).is_some()).count();
        let found: Vec<_> = found.take(8).map(|time| (time, readable(time))).collect();
        // Dates beat numbers, and the first row wins a tie, since it has the header above it.
        found
            .into_iter()
            .rev()
            .max_by_key(|(time, rows)| (time.count.is_none() && *rows > 1, *rows))
    }

    fn find_counted(row: &Row, above: Option<&Row>) -> Option<Self> {
        let numbers =
            || (0..row.cells.len()).filter_map(|at| Some((at, bare_number(row.cell(at))?)));
        let named = numbers().find_map(|(at, _)| Some((at, count_named(above?.cell(at))?)));
        let large = || numbers().find(|(_, number)| *number >= EPOCH);
        let first = || numbers().next().filter(|(at, _)| *at == 0);
        let (column, count) = named.or_else(|| Some((large().or_else(first)?.0, Count::Epoch)))?;
        Some(Self { column, clock: None, count: Some(count) })
    }
}

fn bare_number(cell: &str) -> Option<f64> {
    let number = Number::parse(cell).filter(|number| number.unit.is_empty())?;
    number.value.with(Decimal::Point).or(number.value.with(Decimal::Comma))
}

/// What a column with this header counts, if it is one of times.
fn count_named(header: &str) -> Option<Count> {
    let header = header.to_lowercase();
    let words: Vec<&str> =
        header.split(|c: char| !c.is_alphabetic()).filter(|w| !w.is_empty()).collect();
    match words[..] {
        [unit] | ["time" | "elapsed" | "t", unit] => match unit {
            "minute" | "minutes" | "min" => Some(Count::Elapsed(60.0)),
            "hour" | "hours" | "h" => Some(Count::Elapsed(3600.0)),
            "day" | "days" => Some(Count::Elapsed(86_400.0)),
            "ms" | "millis" | "milliseconds" => Some(Count::Elapsed(0.001)),
            "time" | "timestamp" | "date" | "datetime" | "epoch" | "unix" | "ts" | "t" | "s"
            | "second" | "seconds" => Some(Count::Epoch),
            _ => None,
        },
        _ => None,
    }
}

#[derive(Debug, Clone)]
pub(super) struct Layout {
    pub(super) separator: u8,
    pub(super) header: Option<Row>,
    pub(super) first_line: u64,
    pub(super) time: TimeColumn,
}

impl Layout {
    pub(super) fn find(text: &str) -> Result<Self, BadTrace> {
        let first = text.trim_start().lines().next().unwrap_or_default();
        let stated = match first.trim_start_matches('"').as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] => Some(*separator),
            _ => None,
        };
        let separators = stated.into_iter().chain(SEPARATORS).filter(u8::is_ascii);
        // Trying a separator on a file that lacks it would only take time.
        let separators = separators.filter(|separator| text.as_bytes().contains(separator));
        let found: Vec<_> =
            separators.filter_map(|separator| Self::with(text, separator)).collect();
        // A title or a note may pass for a row with the wrong separator, but most rows will not.
        let most = found.iter().map(|(_, rows)| *rows).max().unwrap_or(0);
        let best = found.into_iter().find(|(_, rows)| rows * 2 > most);
        best.ok_or_else(|| explain(text))?.0.with_whole_times(text)
    }

    /// Refuses numbers that would pass for times and are not: rounded ones, and dates like 20260131.
    fn with_whole_times(self, text: &str) -> Result<Self, BadTrace> {
        let mut rows = sample(text, self.separator);
        rows.retain(|row| row.line >= self.first_line && self.time.read(row).is_some());
        let all = |test: fn(&str) -> bool| rows.iter().all(|row| test(row.cell(self.time.column)));
        // A spreadsheet keeps six digits: the nearest few hours.
        let rounded = |cell: &str| cell.find(['e', 'E']).is_some_and(|digits| digits <= 8);
        let date = |cell: &str| cell.len() == 8 && Date::strptime("%Y%m%d", cell).is_ok();
        let cause = match rows.first() {
            _ if self.time.count != Some(Count::Epoch) => return Ok(self),
            Some(_) if all(rounded) => {
                "was rounded, as a spreadsheet does with long numbers; \
                 export again, or format the column as whole numbers"
            }
            Some(_) if all(date) => "may be a date or a count of seconds; write it like 2026-01-31",
            _ => return Ok(self),
        };
        let time = rows.first().map(|row| quote(row.cell(self.time.column))).unwrap_or_default();
        Err(BadTrace::At(self.first_line, format!("the time {time} {cause}")))
    }

    /// The layout under this separator, and how many sampled rows have a time under it.
    fn with(text: &str, separator: u8) -> Option<(Self, usize)> {
        let sample = sample(text, separator);
        let (mut time, score) = TimeColumn::find_in(&sample)?;
        let has_value = |row: &Row| time.has_value_beside(row);
        let mut first = sample.iter().position(|row| time.read(row).is_some() && has_value(row))?;
        // Rows with a bad time or a bad value are data too, and must not pass for the header.
        let is_data = |row: &Row| {
            time.read(row).is_some() || (starts_with_digit(row.cell(time.column)) && has_value(row))
        };
        first -= sample.iter().take(first).rev().take_while(|row| is_data(row)).count();
        let (above, data) = sample.split_at_checked(first)?;
        // A row of units under the names has none for the time.
        let names =
            above.iter().rev().take(2).map_while(|row| (row.cells.len() > 1).then_some(row));
        let header = names.min_by_key(|row| row.cell(time.column).is_empty()).cloned();
        if time.count == Some(Count::Epoch) && are_serial_days(data, time.column) {
            time.count = Some(Count::SerialDays);
        }
        Some((Self { separator, header, first_line: data.first()?.line, time }, score))
    }
}

/// The first rows. Those with no value do not count, since a series may start late.
fn sample(text: &str, separator: u8) -> Vec<Row> {
    let mut counted = 0;
    let wanted = |row: &Row| {
        counted += usize::from(row.cells.len() > 1 && row.cells.iter().any(|cell| has_digit(cell)));
        counted <= SAMPLE
    };
    rows(text, separator).take(100 * SAMPLE).take_while(wanted).collect()
}

pub(super) fn starts_with_digit(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_digit())
}

pub(super) fn has_digit(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
}

/// As seconds, these would be samples less than a second apart on the first day of 1970.
fn are_serial_days(rows: &[Row], column: usize) -> bool {
    let numbers: Vec<f64> = rows.iter().filter_map(|row| bare_number(row.cell(column))).collect();
    numbers.iter().all(|number| (25_569.0..80_000.0).contains(number))
        && numbers.windows(2).any(|pair| matches!(pair, [a, b] if a != b && (a - b).abs() < 1.0))
}

/// Why no row has both a time and a value.
fn explain(text: &str) -> BadTrace {
    let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    match lines().find(|(_, line)| has_digit(line)) {
        Some((number, line)) => BadTrace::At(
            number,
            format!(
                "{} is not a time and a number; write rows like 2026-01-31T18:00:00Z,120",
                quote(line.trim())
            ),
        ),
        None => BadTrace::At(
            lines().last().map_or(1, |(number, _)| number),
            "the file ends before any data; export rows of a time and a value".to_owned(),
        ),
    }
}
