//! Scores each rule by the wait and the cost that it would have had, and picks the best.
//!
//! A level sets the margin of [`Rule::Trend`], and so a cost. Each other rule gets the margin at
//! which it costs the same. So the level decides what is spent, and the scores only how.

use std::collections::VecDeque;

use super::Level;
use super::rule::{Rule, Signals};
use super::trend::{Horizon, flush};

const RULES: usize = Rule::ALL.len();
/// The ticks for which a node is taken to stay: cluster-autoscaler's default unneeded time.
const UNNEEDED: usize = 60;
/// The lead times of movement that it takes to tell the rules apart.
const ENOUGH: f64 = 30.0;
/// What is left of a score after a tick of movement. It fades over three days, since most of the
/// wait comes from a few events.
const KEPT: f64 = 1.0 - 1.0 / (3.0 * 8640.0);
/// A margin makes up twice for a gap in cost, since the sums that it comes from move slowly.
const CORRECTION: f64 = 2.0;
/// The share of their wait that counts for the rule in use, so that chance does not change it, and
/// for the trend, which does best in a rise that is steeper than any before.
const PREFERRED: f64 = 0.9;
/// A rule can cost more than the trend even with no margin. Its wait is then made worse by this
/// power of the ratio, and past that ratio it is not followed: else no wait would excuse any cost.
const OVERSPENDING: i32 = 4;
const DEAREST: f64 = 1.2;

/// Fading sums over ticks, in replicas.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Score {
    /// The replicas that would have had no ready node.
    pub(super) wait: f64,
    /// The room that would have been paid for, beyond what no forecast pays for.
    pub(super) cost: f64,
    /// The rule's margins, and the units that they were multiples of.
    pub(super) margins: f64,
    pub(super) units: f64,
}

/// One fleet's scores. `share` is always the margin that its level gives the trend.
#[derive(Debug, Clone, Default)]
pub(super) struct Scores {
    /// In the order of [`Rule::ALL`].
    pub(super) rules: [Score; RULES],
    /// `None` for a fleet that is too new to tell.
    pub(super) best: Option<Rule>,
    /// How much of the movement that it takes to tell has been seen, from 0 to 1.
    pub(super) experience: f64,
    /// Each rule's forecasts and then the replicas, for the latest ticks, newest first.
    past: VecDeque<[f32; RULES + 1]>,
}

impl Scores {
    /// What a rule forecasts.
    pub(super) fn forecast(&self, rule: Rule, signals: &Signals, share: f64) -> f64 {
        let (estimate, unit) = rule.estimate(signals);
        bounded(estimate + self.multiple(rule, share) * unit, signals)
    }

    /// The units of margin with which a rule costs what the trend does.
    fn multiple(&self, rule: Rule, share: f64) -> f64 {
        let (trend, own) = (self.rules[Rule::Trend as usize], self.rules[rule as usize]);
        if rule == Rule::Trend {
            return share;
        }
        // A change of level takes effect at once, and not as the sums fade.
        let gap = CORRECTION * (trend.cost - own.cost) + share * trend.units - trend.margins;
        if own.units > 0.0 { ((own.margins + gap) / own.units).max(0.0) } else { 0.0 }
    }

    /// Takes in a tick at which the fleet is moving.
    pub(super) fn record(&mut self, signals: &Signals, share: f64, level: Level, horizon: Horizon) {
        let mut forecasts = [signals.replicas as f32; RULES + 1];
        let mut margins = [(0.0, 0.0); RULES];
        for (at, rule) in Rule::ALL.into_iter().enumerate() {
            let (estimate, unit) = rule.estimate(signals);
            let margin = (self.multiple(rule, share) * unit).min(most(signals));
            forecasts[at] = bounded(estimate + margin, signals) as f32;
            margins[at] = (margin, unit);
        }
        self.past.truncate(horizon.ticks().max(UNNEEDED - 1));
        self.past.push_front(forecasts);
        self.experience = (self.experience + 1.0 / (ENOUGH * horizon.span() as f64)).min(1.0);
        if self.past.len() <= horizon.ticks() {
            return;
        }

        let ready = self.past.range(horizon.ticks()..).fold([0.0; RULES + 1], highest);
        let paid = self.past.range(..horizon.ticks()).fold(ready, highest);
        for (at, score) in self.rules.iter_mut().enumerate() {
            let waiting = (forecasts[RULES] - ready[at]).max(0.0);
            score.wait = flush(score.wait * KEPT + f64::from(waiting));
            score.cost = flush(score.cost * KEPT + f64::from(paid[at] - paid[RULES]));
            score.margins = flush(score.margins * KEPT + margins[at].0);
            score.units = flush(score.units * KEPT + margins[at].1);
        }
        if self.experience >= 1.0 {
            let chance = least_gain(level) * signals.replicas * horizon.ticks() as f64;
            let ranked = Rule::ALL.into_iter().map(|rule| (self.badness(rule, chance), rule));
            self.best = ranked.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, rule)| rule);
        }
    }

    /// Leaves out a tick in which no rule decides what is bought.
    pub(super) fn skip(&mut self) {
        self.past.clear();
    }

    /// A rule's wait, made worse by any cost above the trend's. `chance` is a wait that says nothing.
    fn badness(&self, rule: Rule, chance: f64) -> f64 {
        let (trend, own) = (self.rules[Rule::Trend as usize], self.rules[rule as usize]);
        let dearer = ((own.cost + 1.0) / (trend.cost + 1.0)).max(1.0);
        if dearer > DEAREST {
            return f64::INFINITY;
        }
        let weight = |preferred| if preferred { PREFERRED } else { 1.0 };
        let weight = weight(rule == Rule::Trend) * weight(Some(rule) == self.best);
        let doubt = if rule == Rule::Trend { 0.0 } else { chance };
        (own.wait + doubt + 1.0) * dearer.powi(OVERSPENDING) * weight
    }
}

/// To replace the trend, a rule must save more than this share of the fleet waiting one lead time.
/// Else a calm morning would pick a rule that fails in the first rush. A wider margin leaves less to save.
fn least_gain(level: Level) -> f64 {
    match level {
        Level::Off | Level::Lean => 0.04,
        Level::Balanced => 0.03,
        Level::Eager => 0.01,
    }
}

/// No rule ignores a steady rise, however calm the past that it was picked on.
fn bounded(forecast: f64, signals: &Signals) -> f64 {
    forecast.min(most(signals)).max(signals.replicas + signals.steady.max(0.0))
}

/// A margin that was learned on a large fleet must not dwarf it once it is small.
fn most(signals: &Signals) -> f64 {
    2.0 * signals.replicas + signals.trend.max(signals.latest).max(0.0)
}

fn highest<const N: usize>(mut highest: [f32; N], next: &[f32; N]) -> [f32; N] {
    for (high, next) in highest.iter_mut().zip(next) {
        // Unlike `max`, this is one instruction for several rules at once.
        *high = if *next > *high { *next } else { *high };
    }
    highest
}
