//! Reads one series out of a CSV file. What a cell leaves open, its whole column decides.

use std::collections::BTreeSet;

use super::layout::{self, Layout, Row};
use super::number::{Number, is_gap};
use super::stamp::{ORDERS, Stamp, Zone};
use super::{
    BadTrace, Choices, DateOrder, Decimal, MOST_ROWS, Series, check_span, choose, local_time,
    not_a_number, point, quote, too_much,
};

const MOST_COLUMNS: usize = 1000;
const LONGEST_LINE: usize = 1 << 20;

/// A row of the chosen series.
struct Entry {
    line: u64,
    stamp: Stamp,
    value: String,
}

/// Where the chosen series is.
struct Selection {
    name: Option<String>,
    column: usize,
    /// Where each row names its series: that column, and the name.
    label: Option<(usize, String)>,
}

struct Table<'a> {
    text: &'a str,
    layout: Layout,
}

pub(super) fn read(text: &str, choices: &Choices) -> Result<Series, BadTrace> {
    let lines = count_lines(text)?;
    let table = Table { text, layout: Layout::find(text)? };
    table.check_ends(lines)?;
    let selection = table.select(choices)?;
    let mut notes = Vec::new();
    let mut entries = table.entries(&selection, &mut notes)?;
    let order = choices.date_order.map_or_else(|| table.date_order(&entries), Ok)?;

    let rows = entries.len();
    let first_with = |zone| entries.iter().find(|entry| entry.stamp.zone == zone);
    let local = entries.iter().all(|entry| entry.stamp.zone == Zone::Missing);
    let all_utc = first_with(Zone::Known).is_none() && choices.time_zone.is_none();
    if let Some(entry) = first_with(Zone::Missing).filter(|_| !local && !all_utc) {
        let cause = "some times have a zone and some have none; write all rows alike";
        return Err(BadTrace::At(entry.line, cause.to_owned()));
    }
    entries.retain(|entry| !is_gap(&entry.value));
    let numbers = numbers(&entries)?;
    let decimal = match choices.decimal {
        Some(given) => given,
        None => table.decimal(&entries, &numbers, &mut notes)?,
    };
    let points = entries.iter().zip(numbers).map(|(entry, number)| {
        let differs = |what: &str| {
            BadTrace::At(
                entry.line,
                format!("{what} than the trace is read with; write all rows alike"),
            )
        };
        let seconds =
            entry.stamp.seconds.with(order).ok_or_else(|| differs("the date has another order"))?;
        let mark = || differs(&format!("{} has another decimal mark", quote(&entry.value)));
        point(entry.line, seconds, number.value.with(decimal).ok_or_else(mark)?)
    });
    let mut points = points.collect::<Result<Vec<_>, _>>()?;
    if local {
        local_time::settle(&mut points, choices.time_zone.as_ref())?;
    }
    Ok(Series { name: selection.name, gaps: rows - points.len(), points, notes })
}

fn count_lines(text: &str) -> Result<u64, BadTrace> {
    text.trim_end().split(if text.contains('\n') { '\n' } else { '\r' }).try_fold(
        0,
        |before, line| {
            if line.len() > LONGEST_LINE {
                let cause =
                    "a line may have at most 1 MiB; export one series, with a row for each time";
                Err(BadTrace::At(before + 1, cause.to_owned()))
            } else if before >= MOST_ROWS as u64 {
                Err(too_much(&format!("{MOST_ROWS} rows")))
            } else {
                Ok(before + 1)
            }
        },
    )
}

/// The values. A unit is passed over only if all have the same, so that `12O` is no 12.
fn numbers(entries: &[Entry]) -> Result<Vec<Number<'_>>, BadTrace> {
    let bad = |entry: &Entry| not_a_number(entry.line, &entry.value);
    let parsed = entries.iter().map(|entry| Number::parse(&entry.value).ok_or_else(|| bad(entry)));
    let numbers = parsed.collect::<Result<Vec<_>, _>>()?;
    let unit = numbers.iter().map(|number| number.unit).min_by_key(|unit| !unit.is_empty());
    match entries.iter().zip(&numbers).find(|(_, number)| Some(number.unit) != unit) {
        Some((entry, _)) => Err(bad(entry)),
        None => Ok(numbers),
    }
}

impl Table<'_> {
    /// The rows from the first with data, less comments and repeats of the header.
    fn rows(&self) -> impl Iterator<Item = Row> {
        let Layout { separator, header, first_line, .. } = &self.layout;
        layout::rows(self.text, *separator).filter(move |row| {
            let repeats = header.as_ref().is_some_and(|header| header.cells == row.cells);
            row.line >= *first_line && !repeats && !row.cell(0).starts_with('#')
        })
    }

    /// Refuses a trace whose first and last rows are too far apart, without reading the rest.
    fn check_ends(&self, last_line: u64) -> Result<(), BadTrace> {
        let Layout { separator, first_line, time, .. } = self.layout;
        let last = self.text.trim_end().rsplit('\n').next().unwrap_or_default();
        let ends = [self.rows().next(), layout::rows(last, separator).next()];
        let [Some(first), Some(last)] = ends.map(|row| time.read(&row?)) else { return Ok(()) };
        let apart = ORDERS
            .into_iter()
            .filter_map(|it| Some((last.seconds.with(it)? - first.seconds.with(it)?).abs()));
        check_span(apart.reduce(f64::min).unwrap_or(0.0), first_line, last_line)
    }

    fn heading(&self, column: usize) -> Option<&str> {
        self.layout
            .header
            .as_ref()
            .map(|header| header.cell(column))
            .filter(|name| !name.is_empty())
    }

    fn select(&self, choices: &Choices) -> Result<Selection, BadTrace> {
        let (values, texts) = self.survey()?;
        let line = self.layout.header.as_ref().map_or(self.layout.first_line, |header| header.line);
        if let [column] = values[..]
            && choices.column.as_deref().is_none_or(|name| Some(name) != self.heading(column))
            && let Some((label, names)) = texts.iter().find_map(|text| self.series_in(*text))
        {
            let name = names.get(choose(&names, "series", line, choices)?).cloned();
            return Ok(Selection { label: name.clone().map(|name| (label, name)), name, column });
        }
        let name =
            |at: &usize| self.heading(*at).map_or(format!("column {}", at + 1), str::to_owned);
        let names: Vec<String> = values.iter().map(name).collect();
        let column =
            values.get(choose(&names, "value columns", line, choices)?).copied().unwrap_or(0);
        Ok(Selection { name: self.heading(column).map(str::to_owned), column, label: None })
    }

    /// The columns of values, and those of text.
    fn survey(&self) -> Result<(Vec<usize>, Vec<usize>), BadTrace> {
        let Layout { header, time, .. } = &self.layout;
        let width = header.as_ref().map_or(MOST_COLUMNS, |header| header.cells.len());
        // For each column, its numbers and its other cells.
        let mut counts: Vec<(usize, usize)> = Vec::new();
        for row in self.rows().filter(|row| layout::has_digit(row.cell(time.column))) {
            if row.cells.len() > width {
                let cause =
                    "the row has more cells than the header; put numbers with a comma in quotes";
                return Err(BadTrace::At(row.line, cause.to_owned()));
            }
            counts.resize(counts.len().max(row.cells.len()), (0, 0));
            for (cell, (numbers, others)) in row.cells.iter().zip(&mut counts) {
                match Number::parse(cell) {
                    Some(_) => *numbers += 1,
                    None => *others += usize::from(!is_gap(cell)),
                }
            }
        }
        let filled =
            counts.iter().enumerate().filter(|(at, count)| !time.takes(*at) && **count != (0, 0));
        let (values, texts): (Vec<_>, Vec<_>) =
            filled.partition(|(_, (numbers, others))| numbers >= others);
        let places = |columns: Vec<(usize, _)>| columns.into_iter().map(|(at, _)| at).collect();
        let (mut values, texts): (Vec<usize>, Vec<usize>) = (places(values), places(texts));
        // A data frame's index comes first and has no name.
        values.retain(|at| *at > 0 || header.is_none() || self.heading(0).is_some());
        Ok(if values.is_empty() { (texts, Vec::new()) } else { (values, texts) })
    }

    /// The names in a text column, if it tells apart rows that have the same time, or that take turns.
    fn series_in(&self, column: usize) -> Option<(usize, Vec<String>)> {
        let pair = |row: Row| {
            let seconds = self.layout.time.read(&row)?.seconds;
            let seconds = ORDERS.into_iter().find_map(|order| seconds.with(order))?;
            Some(((seconds * 1000.0) as i64, row.cell(column).to_owned()))
        };
        let pairs = Vec::from_iter(self.rows().filter_map(pair).collect::<BTreeSet<_>>());
        let names: BTreeSet<&String> = pairs.iter().map(|(_, name)| name).collect();
        let shared = pairs.windows(2).any(|two| two[0].0 == two[1].0);
        // Days of the week take turns too, but a day apart.
        let turns =
            pairs.windows(2).filter(|two| two[0].1 != two[1].1 && two[1].0 - two[0].0 < 3_600_000);
        let staggered = turns.count() * 2 > pairs.len() && names.len() * 3 <= pairs.len();
        (shared || staggered).then(|| (column, names.into_iter().cloned().collect()))
    }

    fn entries(
        &self,
        selection: &Selection,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Entry>, BadTrace> {
        let time = self.layout.time;
        let not_a_time = |row: &Row| {
            let cell = quote(&time.text(row));
            BadTrace::At(
                row.line,
                format!(
                    "{cell} is not a time; write it like the other rows, or as 2026-01-31T18:00:00Z"
                ),
            )
        };
        let mut entries = Vec::new();
        // A total or a note ends the table, unless more data follows it.
        let mut footer: Option<Row> = None;
        for row in self.rows() {
            match (time.read(&row), &footer) {
                (Some(_), Some(footer)) => return Err(not_a_time(footer)),
                (Some(Stamp { zone: Zone::Unknown, .. }), None) => {
                    let remedy =
                        "write an offset like +05:30, or leave it out and pass --time-zone";
                    let cause = format!("the zone of {} is not known", quote(&time.text(&row)));
                    return Err(BadTrace::At(row.line, format!("{cause}; {remedy}")));
                }
                (Some(stamp), None) => {
                    if selection.label.as_ref().is_none_or(|(at, name)| row.cell(*at) == name) {
                        let value = row.cell(selection.column).to_owned();
                        entries.push(Entry { line: row.line, stamp, value });
                    }
                }
                (None, None) if layout::starts_with_digit(row.cell(time.column)) => {
                    return Err(not_a_time(&row));
                }
                (None, None) => footer = Some(row),
                (None, Some(_)) => {}
            }
        }
        notes.extend(
            footer.map(|row| {
                format!("rows from line {} on have no time, and are left out", row.line)
            }),
        );
        Ok(entries)
    }

    fn date_order(&self, entries: &[Entry]) -> Result<DateOrder, BadTrace> {
        let proven = entries.iter().find_map(|entry| entry.stamp.seconds.proves());
        let open = entries.iter().find(|entry| entry.stamp.seconds.is_ambiguous());
        let (None, Some(entry)) = (proven, open) else {
            return Ok(proven.unwrap_or(DateOrder::Dmy));
        };
        let row = self.rows().find(|row| row.line == entry.line);
        let date = row.map(|row| quote(&self.layout.time.text(&row))).unwrap_or_default();
        let remedy = "pass --date-order dmy or --date-order mdy";
        Err(BadTrace::At(
            entry.line,
            format!("the date {date} is ambiguous: the day or the month may come first; {remedy}"),
        ))
    }

    fn decimal(
        &self,
        entries: &[Entry],
        numbers: &[Number<'_>],
        notes: &mut Vec<String>,
    ) -> Result<Decimal, BadTrace> {
        let proven = numbers.iter().find_map(|number| number.value.proves());
        let open = entries.iter().zip(numbers).find(|(_, number)| number.value.is_ambiguous());
        let (None, Some((entry, number))) = (proven, open) else {
            return Ok(proven.unwrap_or(Decimal::Point));
        };
        let (as_decimal, as_thousands) = match number.digits.contains('.') {
            true => (Decimal::Point, Decimal::Comma),
            false => (Decimal::Comma, Decimal::Point),
        };
        // Fractions are written either always to the same length or never with a last zero.
        // Zero itself is often written bare all the same.
        let bare = |it: &Number| !it.value.is_ambiguous() && it.digits != "0";
        let padded = |it: &Number| it.value.is_ambiguous() && it.digits.ends_with('0');
        if numbers.iter().any(bare) && numbers.iter().any(padded) {
            return Ok(as_thousands);
        }
        let value = quote(&entry.value);
        let remedy = "pass --decimal point or --decimal comma";
        // Semicolons part the cells where the comma is taken. Tabs do in every locale.
        let usual = match self.layout.separator {
            b';' => Some(Decimal::Comma),
            b',' => Some(Decimal::Point),
            _ => None,
        };
        if usual != Some(as_decimal) {
            let cause = format!("{value} is ambiguous: its mark may part decimals or thousands");
            return Err(BadTrace::At(entry.line, format!("{cause}; {remedy}")));
        }
        notes.push(format!("{value} is read as a fraction; if its mark parts thousands, {remedy}"));
        Ok(as_decimal)
    }
}
