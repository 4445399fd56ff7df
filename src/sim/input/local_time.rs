//! Times that name no zone, across a change of daylight saving.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::{BadTrace, Point};

const HOUR: f64 = 3600.0;
/// Between them, these skip the hours that the most populous zones with daylight saving skip.
const CHANGING: [&str; 6] = [
    "America/New_York",
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "Australia/Sydney",
    "Pacific/Auckland",
];

/// Moves points, in the file's order, from `zone` to UTC. With no zone they stay as they are,
/// unless they show that the clock was changed.
pub(super) fn settle(points: &mut [Point], zone: Option<&TimeZone>) -> Result<(), BadTrace> {
    if points.first().zip(points.last()).is_some_and(|(first, last)| first.seconds > last.seconds) {
        points.reverse();
    }
    let Some(zone) = zone else { return check_steady(points) };
    let mut latest = f64::MIN;
    for point in points {
        let at = |offset: Offset| point.seconds - f64::from(offset.seconds());
        point.seconds = match offset_in(zone, point.seconds) {
            Some(AmbiguousOffset::Unambiguous { offset }) => at(offset),
            // The hour comes twice, and the order of the rows tells which is meant.
            Some(AmbiguousOffset::Fold { before, .. }) if at(before) > latest => at(before),
            Some(AmbiguousOffset::Fold { after, .. }) => at(after),
            _ => {
                let cause = "this time does not exist in that zone; check --time-zone";
                return Err(BadTrace::At(point.line, cause.to_owned()));
            }
        };
        latest = point.seconds;
    }
    Ok(())
}

fn offset_in(zone: &TimeZone, local: f64) -> Option<AmbiguousOffset> {
    let local: DateTime = Offset::UTC.to_datetime(Timestamp::from_second(local as i64).ok()?);
    Some(zone.to_ambiguous_timestamp(local).offset())
}

fn check_steady(points: &[Point]) -> Result<(), BadTrace> {
    let pairs = || points.iter().zip(points.iter().skip(1));
    let mut steps = Vec::from_iter(pairs().map(|(from, to)| to.seconds - from.seconds));
    // Shuffled rows step back all the time. A clock does so once a year.
    let ordered = steps.iter().filter(|step| **step < 0.0).count() <= 2;
    steps.retain(|step| *step > 0.0);
    steps.sort_by(f64::total_cmp);
    let Some(&usual) = steps.get(steps.len().saturating_sub(1) / 2).filter(|_| ordered) else {
        return Ok(());
    };
    let zones = Vec::from_iter(CHANGING.iter().filter_map(|name| TimeZone::get(name).ok()));
    let changes = |local| {
        let offsets = zones.iter().filter_map(|zone| offset_in(zone, local));
        offsets.into_iter().any(|offset| !matches!(offset, AmbiguousOffset::Unambiguous { .. }))
    };
    for (from, to) in pairs() {
        let step = to.seconds - from.seconds;
        let off_by = |hours: f64| (step - usual - hours * HOUR).abs() < usual.min(HOUR) / 2.0;
        let what = if off_by(-1.0) && (step < 0.0 && usual <= HOUR / 2.0 || changes(to.seconds)) {
            "steps back"
        } else if off_by(1.0) && changes(from.seconds + step / 2.0) {
            "skips"
        } else {
            continue;
        };
        let remedy = "pass the times' zone as --time-zone, such as Europe/Berlin or UTC";
        let cause = format!("the clock {what} an hour here, as daylight saving makes it; {remedy}");
        return Err(BadTrace::At(to.line, cause));
    }
    Ok(())
}
