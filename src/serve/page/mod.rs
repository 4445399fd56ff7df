//! The page at `/`. It is made on the server, and has no script and nothing to fetch.

mod chart;

use fleetnode_core::planner::{Count, GroupPlan, NodeReport, Plan, node_reports};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::history::{GroupHistory, History};
use super::why::census;
use crate::executor::PlanView;

pub(super) const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'";
const REFRESH_SECONDS: u32 = 30;
/// A group with more nodes draws them small.
const MANY: usize = 150;
/// The most lines of a list that are shown.
const LINES: usize = 50;

pub(super) fn render(
    view: &PlanView,
    plan: &Plan,
    history: &History,
    leads: bool,
    now: Timestamp,
) -> String {
    let nodes = node_reports(&view.snapshot(), plan);
    let sessions = nodes.iter().map(|node| node.sessions).sum();
    let of = |group: &GroupPlan| {
        &nodes[nodes.partition_point(|it| it.group < group.name)
            ..nodes.partition_point(|it| it.group <= group.name)]
    };
    let unplaced = plan
        .unplaced
        .iter()
        .map(|it| format!("No node is bought for {} of {}: {}", it.replicas, it.fleet, it.reason));
    let stale = view
        .cluster
        .stale
        .then(|| "A watch has lost the API server, so this may be out of date.".to_owned());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content=(REFRESH_SECONDS);
                title { "fleetnode" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    p.product { "fleetnode" }
                    h1 { (Count(sessions, "session")) " on " (Count(nodes.len() as u64, "node")) " in " (Count(plan.groups.len() as u64, "group")) }
                    p {
                        "At " (format!("{now:.0}")) ". Choose a node to see what keeps it."
                        @if !leads { " This replica is a standby, so it lists no changes." }
                    }
                    p.legend {
                        @for (class, name) in [("sessions", "sessions"), ("idle", "idle replicas and other pods"), ("booting", "booting"), ("retiring", "retiring"), ("unready", "cordoned or unready"), ("outdated", "outdated")] {
                            span { i class=(class) {} (name) }
                        }
                    }
                }
                main {
                    (warnings(stale.into_iter().chain(unplaced).chain(plan.warnings.iter().cloned()).collect()))
                    @for each in &plan.groups { (group(each, of(each), history.groups.get(&each.name), now)) }
                    section #changes {
                        h2 { "Latest changes" }
                        @if history.changes.is_empty() { p { "None since this replica started." } }
                        table {
                            @for (at, action) in &history.changes {
                                tr.warning[action.kind.is_warning()] { td { (at.strftime("%F %T")) } td { (action.text(None)) } }
                            }
                        }
                    }
                }
            }
        }
    };
    page.into_string()
}

fn warnings(lines: Vec<String>) -> Markup {
    html! {
        @if !lines.is_empty() {
            ul.warning {
                @for line in lines.iter().take(LINES) { li { (line) } }
                @if lines.len() > LINES { li { "and " (lines.len() - LINES) " more in " a href="plan" { "/plan" } } }
            }
        }
    }
}

fn group(
    plan: &GroupPlan,
    nodes: &[NodeReport],
    history: Option<&GroupHistory>,
    now: Timestamp,
) -> Markup {
    let (census, mut nodes) = (census(plan, nodes), Vec::from_iter(nodes));
    nodes.sort_by_key(|node| (node.state, std::cmp::Reverse(node.filled)));
    let asked = (plan.desired as usize).saturating_sub(nodes.len());
    let (header, rows) = crate::breakdown::cells(&plan.breakdown);
    html! {
        section.group {
            h2 { (plan.name) }
            p { (census) }
            (warnings(plan.warnings.clone()))
            div.nodes.many[nodes.len() > MANY] {
                @for node in &nodes { (tile(node)) }
                @for _ in 0..asked.min(MANY) { a.booting title="asked for, and not launched yet" {} }
            }
            div.columns {
                table {
                    tr { @for name in header { th { (name.to_lowercase()) } } }
                    @for row in rows { tr { @for cell in row { td { (cell) } } } }
                }
                @if let Some(history) = history { (chart::draw(history, history.sample(plan.floor, plan.desired, now))) }
            }
            p.reasons { (plan.reasons) }
        }
    }
}

fn tile(node: &NodeReport) -> Markup {
    let (sessions, all) = (node.filled.0.as_f64() * 100.0, node.filled.1.as_f64() * 100.0);
    let title = format!(
        "{}: {}, {}, {} idle",
        node.name,
        node.state,
        Count(node.sessions, "session"),
        node.idle
    );
    // Names of nodes and IDs of instances have only characters that a URL may hold.
    html! {
        a .(node.state) .outdated[node.outdated.is_some()] href={ "why?format=text&name=" (node.name) } title=(title)
            style=(format!("--s:{sessions:.0}%;--a:{all:.0}%")) {}
    }
}
