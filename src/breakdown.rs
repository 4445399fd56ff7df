//! A group's breakdown as a table, for `plan`, `why` and the page.

use fleetnode_core::cloud::Money;
use fleetnode_core::planner::{Nodes, Row};

/// The header, and the cells of each row with the total last. Cost is left out where none is known.
pub(crate) fn cells(rows: &[Row]) -> (&'static [&'static str], Vec<Vec<String>>) {
    const HEADER: [&str; 5] = ["NODES", "FOR", "OWNER", "PODS", "COST AN HOUR"];
    let costs = || rows.iter().filter_map(|row| row.hourly_cost);
    let cost = costs().reduce(|sum, cost| Money(sum.0.saturating_add(cost.0)));
    let header = &HEADER[..HEADER.len() - usize::from(cost.is_none())];
    let line = |nodes: Nodes,
                what: String,
                owner: Option<String>,
                pods: Option<u64>,
                cost: Option<Money>| {
        let cells = [
            Some(nodes.to_string()),
            Some(what),
            owner,
            pods.map(|it| it.to_string()),
            cost.map(|it| format!("{:.3}", it.units())),
        ];
        cells.into_iter().take(header.len()).map(Option::unwrap_or_default).collect()
    };
    let each = rows.iter().map(|row| {
        let (owner, pods) =
            (row.owner.as_ref().map(ToString::to_string), Some(row.pods).filter(|it| *it > 0));
        line(row.nodes, row.purpose.to_string(), owner, pods, row.hourly_cost)
    });
    let total = Nodes(rows.iter().map(|row| row.nodes.0).sum());
    (header, each.chain([line(total, "in all".to_owned(), None, None, cost)]).collect())
}

/// The table's lines; none for a group with no node.
pub(crate) fn lines(rows: &[Row]) -> Vec<String> {
    let (header, cells) = cells(rows);
    let table = crate::output::table(header, cells);
    table.lines().filter(|_| !rows.is_empty()).map(str::to_owned).collect()
}
