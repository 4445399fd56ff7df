//! Says, before a long replay, why its figures may mislead or why it is too large.

use std::time::Duration;

use fleetnode_core::time::format_duration;

use super::Scenario;
use crate::sim::summary::figure;
use crate::sim::trace::{STEP, Steps, Trace};

/// Few fleets have more replicas than this, and many games have more players.
const LARGE_FLEET: f64 = 10_000.0;
const PEOPLE: [&str; 5] = ["player", "user", "ccu", "viewer", "request"];

const MOST_SESSIONS: u32 = 250_000;
const MOST_NODES: u32 = 20_000;
const MOST_SESSION_HOURS: f64 = 15e6;
/// Sessions that wait are held in memory.
const MOST_WAITING: f64 = 10e6;

/// What the rows themselves show. `scaled` is whether `--peak` was given.
pub(crate) fn trace_warnings(trace: &Trace, scaled: bool, boot_time: Duration) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut gaps: Vec<_> =
        trace.points.windows(2).map(|two| two[1].seconds - two[0].seconds).collect();
    gaps.sort_by(f64::total_cmp);
    let usual = gaps.get(gaps.len() / 2).map_or(0, |gap| gap.round() as u64);
    if usual > boot_time.as_secs().max(STEP) && !boot_time.is_zero() {
        warnings.push(format!(
            "rows are {} apart, too far apart to judge a boot of {}: a rush between two rows is \
             not seen, so real waits may be longer; export with a smaller step",
            format_duration(Duration::from_secs(usual)),
            format_duration(boot_time),
        ));
    }

    let largest = trace.points.iter().map(|point| point.value).fold(0.0, f64::max);
    let name = trace.name.as_deref().unwrap_or_default().to_lowercase();
    let of_people = PEOPLE.iter().any(|word| name.contains(word)) && !name.contains("replica");
    if !scaled && (of_people || largest > LARGE_FLEET) {
        warnings.push(format!(
            "the values, up to {}, look like players or requests and not replicas, yet each gets \
             a pod of its own; pass --peak with the most sessions that the fleet runs at once",
            figure(largest, 0),
        ));
    }
    warnings
}

/// Refuses a replay that would outgrow time or memory, and warns of a buffer that cannot keep up.
pub(crate) fn check_size(steps: &Steps, scenario: &Scenario) -> Result<Option<String>, String> {
    let Scenario { model, buffer, lengths, .. } = *scenario;
    let peak = steps.peak();
    let total: f64 = steps.replicas.iter().copied().map(f64::from).sum();
    let idle = buffer.replicas(peak, model.pods_per_node);
    let replicas = peak.saturating_add(idle);
    let hours = total * STEP as f64 / 3600.0;
    for (unit, size, most, remedy) in [
        ("sessions at once", peak.into(), MOST_SESSIONS.into(), "scale the trace with --peak"),
        (
            "nodes",
            model.nodes_for(replicas).into(),
            MOST_NODES.into(),
            "lower --peak or --buffer, or raise --pods-per-node",
        ),
        ("session-hours", hours, MOST_SESSION_HOURS, "lower --peak, or export less time"),
    ] {
        if size > most {
            let [size, most] = [size, most].map(|count| figure(count, 0));
            return Err(format!(
                "--sessions replays at most {most} {unit}, and this is {size}; {remedy}"
            ));
        }
    }

    // A replica that is taken is replaced one step later, so a step starts at most one buffer.
    let mean_steps = lengths.mean_steps();
    let arriving = f64::from(peak) / mean_steps;
    if arriving < f64::from(idle) {
        return Ok(None);
    }
    let cause = format!(
        "at the peak {} sessions arrive each {STEP}s and the buffer can start only {}, so they \
         queue however many nodes there are; raise --buffer above {}%",
        figure(arriving, 0),
        figure(idle.into(), 0),
        (100.0 / mean_steps).ceil(),
    );
    if total / mean_steps > MOST_WAITING { Err(cause) } else { Ok(Some(cause)) }
}
