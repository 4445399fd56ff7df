//! One fleet's forecast: its best rule and its recurring jumps together.

use super::daily::Daily;
use super::jump::{self, Detector};
use super::margin::Errors;
use super::recurring::Recurring;
use super::rule::{Rule, Signals};
use super::rush::{Buffer, Rush};
use super::scores::Scores;
use super::startup::Startups;
use super::trend::{Horizon, Trend};
use super::{Level, TICK};
use crate::demand::Demand;
use crate::planner::DEFAULT_BOOT_TIME;

/// A change within this many seconds of a schedule's start or end is put down to the schedule.
const NEAR_SCHEDULE: i64 = 120;
/// The part of a replica that is not worth rounding up for.
const NEGLIGIBLE: f64 = 0.1;

/// What is known of one fleet. Times are seconds since the epoch.
#[derive(Debug, Clone)]
pub(super) struct Fleet {
    pub(super) errors: Errors,
    pub(super) recurring: Recurring,
    pub(super) scores: Scores,
    pub(super) daily: Daily,
    pub(super) startups: Startups,
    /// When it was last seen in a cluster that was up to date.
    pub(super) seen: i64,
    pub(super) horizon: Horizon,
    /// The boot time of the groups on which it was last planned.
    pub(super) last_placed: Option<Horizon>,
    watch: Option<Watch>,
}

/// What a gap makes worthless.
#[derive(Debug, Clone)]
struct Watch {
    trend: Trend,
    detector: Detector,
    rush: Option<Rush>,
    /// The count at the last call, which has held since.
    held: u32,
    /// The latest edge of a schedule that has been near; an ended one leaves [`Demand::known`].
    schedule_edge: Option<i64>,
    /// The next edge as of the last call. Once a window is open, its start is no longer told.
    next_edge: Option<i64>,
    /// The count before a schedule last raised it, and when that was.
    before_schedule: Option<(u32, i64)>,
}

impl Watch {
    fn new(demand: &Demand, now: i64) -> Self {
        let mut watch = Self {
            trend: Trend::new(asked(demand)),
            detector: Detector::default(),
            rush: None,
            held: asked(demand),
            schedule_edge: None,
            next_edge: None,
            before_schedule: None,
        };
        watch.see_schedules(demand, now);
        watch
    }

    fn see_schedules(&mut self, demand: &Demand, now: i64) {
        let edges = (demand.known.iter().filter(|known| known.scheduled))
            .flat_map(|known| [Some(known.from), known.until])
            .filter_map(|edge| Some(edge?.as_second()))
            .filter(|edge| *edge > now);
        let near = edges.clone().chain(self.next_edge).filter(|edge| *edge <= now + NEAR_SCHEDULE);
        self.schedule_edge = self.schedule_edge.max(near.max());
        self.next_edge = edges.min();
    }

    /// The count that a coming jump starts from. A rise that has not been sampled yet, or that a
    /// schedule has just made, may be that very jump.
    fn base(&self, now: i64) -> u32 {
        let before = self.before_schedule.filter(|(_, at)| now - at <= jump::LONGEST);
        before.map_or(self.trend.replicas(), |(replicas, _)| replicas).min(self.held)
    }
}

/// The count to learn from. The steps by which an HPA follows one jump of its metrics are no trend.
fn asked(demand: &Demand) -> u32 {
    demand
        .metrics_ask
        .unwrap_or(0)
        .min(demand.max_replicas.unwrap_or(u32::MAX))
        .max(demand.replicas)
}

/// The ticks that have passed since the last call.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ticks {
    pub(super) count: i64,
    pub(super) latest: i64,
}

impl Fleet {
    pub(super) fn new(seen: i64) -> Self {
        Self {
            errors: Errors::default(),
            recurring: Recurring::default(),
            scores: Scores::default(),
            daily: Daily::default(),
            startups: Startups::default(),
            seen,
            horizon: Horizon(DEFAULT_BOOT_TIME),
            last_placed: None,
            watch: None,
        }
    }

    /// Marks a gap: what the fleet does until it is next observed is not known.
    pub(super) fn lose_sight(&mut self) {
        self.watch = None;
        self.scores.skip();
        self.daily.lose_sight();
    }

    /// Learns from the time since the last call.
    pub(super) fn observe(&mut self, demand: &Demand, level: Level, ticks: Ticks, now: i64) {
        self.seen = now;
        let replicas = asked(demand);
        let Some(watch) = &mut self.watch else {
            self.watch = Some(Watch::new(demand, now));
            self.recurring.skip_to(now);
            return;
        };
        watch.see_schedules(demand, now);
        let held = std::mem::replace(&mut watch.held, replicas);
        for ago in (0..ticks.count).rev() {
            self.tick(if ago == 0 { replicas } else { held }, level, ticks.latest - ago * TICK);
        }
        if ticks.count > 0 {
            self.recurring.expire(now);
        }
    }

    pub(super) fn in_a_rush(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.rush.is_some())
    }

    /// Comes after [`observe`](Self::observe). There is a `buffer` if it is short or in a rush.
    pub(super) fn see_buffer(&mut self, buffer: Option<Buffer>, replicas: u32, now: i64) {
        if let Some(Watch { rush, trend, .. }) = &mut self.watch {
            *rush =
                buffer.and_then(|it| Rush::next(*rush, it, trend, (now, replicas), self.horizon));
        }
    }

    fn tick(&mut self, replicas: u32, level: Level, at: i64) {
        let Some(Watch { trend, detector, schedule_edge, before_schedule, .. }) = &mut self.watch
        else {
            return;
        };
        let scheduled = schedule_edge.is_some_and(|edge| (at - edge).abs() <= NEAR_SCHEDULE);
        let step = f64::from(replicas.abs_diff(trend.replicas()));
        // A fleet's usual movement goes on beside a schedule, and is still its trend.
        let usual =
            self.errors.margin(Level::Eager) * f64::from(replicas) + trend.growth(self.horizon);
        let by_schedule = scheduled && step > usual;

        if by_schedule && before_schedule.is_none_or(|(_, then)| at - then > jump::LONGEST) {
            *before_schedule = Some((trend.replicas(), at));
        }
        self.daily.record(trend.push(replicas, by_schedule, self.horizon), at);
        if by_schedule {
            detector.overlook(at);
        } else if let Some(jump) = detector.step(trend.samples(), self.errors.share(), at) {
            // One that is still rising has turned into a ramp, which is the trend's to follow.
            if self.recurring.expects(jump) && detector.has_settled(at) {
                trend.level_off();
            }
            self.recurring.record(jump);
        }
        // No margin is bought while the fleet is flat, so those hours must not thin it.
        let counts = !trend.is_flat(self.horizon)
            && !detector.under_way().is_some_and(|jump| self.recurring.expects(jump));
        if counts && let Some(shortfall) = trend.shortfall(self.horizon) {
            self.errors.record(shortfall);
        }
        match self.moving().filter(|_| counts && !by_schedule && level != Level::Off) {
            Some(trend) => {
                let signals = self.signals(trend, replicas, at);
                self.scores.record(&signals, self.errors.margin(level), level, self.horizon);
            }
            None => self.scores.skip(),
        }
    }

    fn signals(&self, trend: &Trend, replicas: u32, now: i64) -> Signals {
        let daily = self.daily.slope(now + self.horizon.seconds());
        trend.signals(replicas, daily, self.errors.recent_replicas(), self.horizon)
    }

    /// What the best rule forecasts, and its name.
    fn by_rule(&self, trend: &Trend, replicas: u32, margin: f64, now: i64) -> (f64, &'static str) {
        let signals = self.signals(trend, replicas, now);
        let Some(rule) = self.scores.best else {
            // A new fleet's errors are mostly those of the start of a rise, which is covered by now.
            let margin = signals.replicas * margin * self.scores.experience.powi(2);
            let rise = trend.rise_ahead(self.horizon);
            return if rise > margin {
                (signals.replicas + rise, "its rise so far")
            } else {
                (signals.replicas + margin + rise.min(0.0), "its errors so far")
            };
        };
        let forecast = self.scores.forecast(rule, &signals, margin);
        let overruled = rule != Rule::Steady && forecast <= signals.replicas + signals.steady;
        (forecast, if overruled { "its steady trend" } else { rule.basis() })
    }

    /// The most replicas expected within one lead time, and why, if that is more than now.
    pub(super) fn predict(
        &self,
        demand: &Demand,
        level: Level,
        now: i64,
    ) -> Option<(u32, &'static str)> {
        if level == Level::Off || self.horizon.0.is_zero() {
            return None;
        }
        let margin = self.errors.margin(level);
        let whole = |(replicas, basis): (f64, _)| ((replicas - NEGLIGIBLE).ceil() as u32, basis);
        let under_way = self.watch.as_ref().and_then(|watch| watch.detector.under_way());
        let base = self.watch.as_ref().map_or(demand.replicas, |watch| watch.base(now));
        let jump = (self.recurring.coming(base, under_way, self.lead(demand), now)).map(
            |(replicas, period)| whole((f64::from(replicas) * (1.0 + margin), period.basis())),
        );
        // A jump that goes as expected stops at its usual height, however steep it is now.
        // That height says nothing of the time after which a rise is a ramp.
        let as_expected = under_way.is_some_and(|it| {
            self.recurring.expects(it) && now + self.horizon.seconds() < it.at + jump::LONGEST
        }) && jump.is_some_and(|(most, _)| demand.replicas <= most);
        let by_rule = (self.moving().filter(|_| !as_expected))
            .map(|trend| whole(self.by_rule(trend, demand.replicas, margin, now)));
        let rush = self.watch.as_ref().and_then(|watch| watch.rush).filter(|_| !as_expected);
        let rush = rush.map(|rush| rush.forecast(demand.replicas, self.horizon, now));
        let rush = rush.map(|most| whole((most, "the pace at which its buffer ran out")));
        let (most, basis) = by_rule.max(jump).max(rush)?;
        let reachable = demand.reachable(self.horizon.0.saturating_add(demand.lead));
        let most = [demand.max_replicas, reachable].into_iter().flatten().fold(most, u32::min);
        (most > demand.replicas).then_some((most, basis))
    }

    /// When the forecast may next change although the replicas do not.
    pub(super) fn next_change(&self, demand: &Demand, next_tick: i64, now: i64) -> Option<i64> {
        let unsampled =
            self.watch.as_ref().is_some_and(|watch| watch.held != watch.trend.replicas());
        let tick = (unsampled || self.moving().is_some()).then_some(next_tick);
        tick.into_iter().chain(self.recurring.next_change(self.lead(demand), now)).min()
    }

    fn moving(&self) -> Option<&Trend> {
        self.watch.as_ref().map(|watch| &watch.trend).filter(|trend| !trend.is_flat(self.horizon))
    }

    /// How many seconds before a recurring jump its nodes are bought.
    fn lead(&self, demand: &Demand) -> i64 {
        Horizon(self.horizon.0.saturating_add(demand.lead)).seconds()
    }
}
