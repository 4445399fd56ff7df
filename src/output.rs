//! Results on standard output, as tables or JSON.

use std::io::{ErrorKind, Write};

use comfy_table::{Table, presets};

use crate::failure::Failure;

/// The `-o` flag.
#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct OutputFlags {
    /// How to print the result
    #[arg(short, long, env = "FLEETNODE_OUTPUT", value_enum, default_value_t = Format::Table)]
    pub(crate) output: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

/// Prints text and a newline. A reader that has left, such as `head`, is no failure.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    match writeln!(std::io::stdout().lock(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string_pretty(value)
        .map_err(|error| Failure::Failed(format!("cannot write JSON: {error}")))?;
    print(&json)
}

/// Aligned columns with no borders, as kubectl prints them.
pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.iter().map(|cell| plain(cell)));
    }
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}

/// A title with its lines indented below it, unless there are none.
pub(crate) fn section(title: &str, lines: impl IntoIterator<Item = String>) -> Option<String> {
    let body: String = lines.into_iter().map(|line| format!("\n  {}", plain(&line))).collect();
    (!body.is_empty()).then(|| format!("{}:{body}", plain(title)))
}

/// Escapes control characters, so that a user's text cannot start a line or steer a terminal.
pub(crate) fn plain(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_on_its_line() {
        let rows = [vec!["a\n\u{1b}[2J".to_owned(), "1".to_owned()]];
        assert_eq!(table(&["NAME", "N"], rows), "NAME          N\na\\n\\u{1b}[2J  1");
    }
}
