//! Numbers as locales and Grafana write them: `1,234.5`, `1.234,5`, `1 234`, `1.2 K req/s`.

use super::Decimal;
use super::readings::Readings;

const MARKS: [Decimal; 2] = [Decimal::Point, Decimal::Comma];
/// Marks that only ever part thousands.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A cell that holds a number.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Number<'a> {
    pub(super) value: Readings<Decimal>,
    /// The digits and their marks.
    pub(super) digits: &'a str,
    /// What follows the number and its multiplier.
    pub(super) unit: &'a str,
}

impl<'a> Number<'a> {
    pub(super) fn parse(cell: &'a str) -> Option<Self> {
        // Most cells of a long file are plain whole numbers.
        if let Ok(whole) = cell.parse::<u64>() {
            let value = Readings::new(MARKS, |_| Some(whole as f64))?;
            return Some(Self { value, digits: cell, unit: "" });
        }
        let (sign, rest) = match cell.strip_prefix(['-', '−']) {
            Some(rest) => (-1.0, rest),
            None => (1.0, cell.strip_prefix(['+', '\'']).unwrap_or(cell)),
        };
        let in_number =
            |c: char| c.is_ascii_digit() || c == '.' || c == ',' || SPACERS.contains(&c);
        let (digits, rest) = rest.split_at(rest.find(|c| !in_number(c)).unwrap_or(rest.len()));
        let digits = digits.trim_end_matches(SPACERS);
        let (power, unit) = split_power(rest);
        if unit.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let read = |mark| {
            let plain = without_thousands(digits, mark)?;
            let value: f64 =
                if power == 0 { plain } else { format!("{plain}e{power}") }.parse().ok()?;
            value.is_finite().then_some(sign * value)
        };
        Some(Self { value: Readings::new(MARKS, read)?, digits, unit })
    }
}

/// Whether a cell says that there was no sample.
pub(super) fn is_gap(cell: &str) -> bool {
    ["", "null", "nan", "undefined", "n/a", "#n/a", "#nv", "#div/0!"]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word))
}

/// Takes an exponent or one of Grafana's multipliers off the front.
fn split_power(suffix: &str) -> (i32, &str) {
    if let Some(power) = suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse().ok()) {
        return (power, "");
    }
    let (word, rest) = suffix.split_once(' ').unwrap_or((suffix, ""));
    match word {
        "k" | "K" => (3, rest),
        "M" | "Mil" => (6, rest),
        "G" | "Bil" => (9, rest),
        _ => (0, suffix),
    }
}

/// The number as Rust reads it, if its thousands are parted in the right places.
fn without_thousands(digits: &str, mark: Decimal) -> Option<String> {
    let (decimal, thousands) = if mark == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let groups: Vec<&str> = whole.split(|c| c == thousands || SPACERS.contains(&c)).collect();
    if let [first, between @ .., last] = &groups[..] {
        // India parts lakhs and crores by two digits.
        let regular = between.iter().all(|group| matches!(group.len(), 2 | 3)) && last.len() == 3;
        if !regular || !(1..=3).contains(&first.len()) || first.starts_with('0') {
            return None;
        }
    }
    Some(format!("{}.{fraction}", groups.concat()))
}
