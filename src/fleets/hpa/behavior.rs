//! How fast an HPA may scale up, by the rules of Kubernetes' own controller.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::kubernetes::json::{Quantity, parse_part};

/// The controller's default `--horizontal-pod-autoscaler-sync-period`.
const SYNC: Duration = Duration::from_secs(15);
/// The longest `periodSeconds`, and longer than any node takes to boot.
const HORIZON: Duration = Duration::from_secs(1800);

/// `spec.behavior.scaleUp`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::fleets) struct ScaleUp {
    stabilization_window_seconds: u32,
    select_policy: Select,
    policies: Vec<Policy>,
    tolerance: Option<Quantity>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
enum Select {
    #[default]
    Max,
    Min,
    Disabled,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Policy {
    #[serde(rename = "type")]
    unit: Unit,
    value: u32,
    period_seconds: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
enum Unit {
    Pods,
    Percent,
}

const DEFAULT_POLICIES: [Policy; 2] = [
    Policy { unit: Unit::Pods, value: 4, period_seconds: 15 },
    Policy { unit: Unit::Percent, value: 100, period_seconds: 15 },
];
/// Every policy is tried at every sync, and the API server sets no limit on their number.
const MOST_POLICIES: usize = 32;

impl Policy {
    fn period(self) -> Duration {
        Duration::from_secs(self.period_seconds.into())
    }

    /// The most replicas in a period that began with `start`.
    fn limit(self, start: u32) -> u32 {
        let more = match self.unit {
            Unit::Pods => self.value.into(),
            Unit::Percent => (u64::from(start) * u64::from(self.value)).div_ceil(100),
        };
        start.saturating_add(more.try_into().unwrap_or(u32::MAX))
    }
}

impl ScaleUp {
    /// Reads the `behavior` that is at `field`.
    pub(in crate::fleets) fn read(field: &str, behavior: &Value) -> Result<Self, String> {
        let field = format!("{field}.scaleUp");
        let read: Self = parse_part::<Option<_>>(&field, &behavior["scaleUp"])?.unwrap_or_default();
        if read.policies.len() > MOST_POLICIES {
            return Err(format!("{field}.policies: has more than {MOST_POLICIES}"));
        }
        Ok(read)
    }

    /// Whether it doubles at every sync, which no boot time can tell from no limit at all.
    pub(in crate::fleets) fn is_default(&self) -> bool {
        (self.policies.is_empty() || self.policies == DEFAULT_POLICIES)
            && (self.stabilization_window_seconds, self.select_policy) == (0, Select::Max)
    }

    pub(super) fn window(&self) -> Duration {
        Duration::from_secs(self.stabilization_window_seconds.into())
    }

    /// How far above its target a metric may be without effect, in thousandths.
    pub(super) fn tolerance(&self) -> i64 {
        self.tolerance.map_or(100, |tolerance| tolerance.of("cpu"))
    }

    /// As [`steps`](Self::steps), for a rise that began from rest this long ago.
    pub(in crate::fleets) fn steps_after(
        &self,
        replicas: u32,
        max: u32,
        ago: Duration,
    ) -> Vec<(Duration, u32)> {
        let steps = self.steps_within(ago + HORIZON, replicas, max, None, &[]).into_iter();
        steps.map(|(wait, count)| (wait.saturating_sub(ago), count)).collect()
    }

    /// The counts from `replicas` on, each with the wait for it, if the metrics ask for `max` from now.
    ///
    /// `last_step` is the time since a step that used up its policies. `asked` says for how long the
    /// metrics have asked for at least each count.
    pub(super) fn steps(
        &self,
        replicas: u32,
        max: u32,
        last_step: Option<Duration>,
        asked: &[(Duration, u32)],
    ) -> Vec<(Duration, u32)> {
        self.steps_within(HORIZON, replicas, max, last_step, asked)
    }

    fn steps_within(
        &self,
        horizon: Duration,
        replicas: u32,
        max: u32,
        last_step: Option<Duration>,
        asked: &[(Duration, u32)],
    ) -> Vec<(Duration, u32)> {
        let policies =
            if self.policies.is_empty() { &DEFAULT_POLICIES[..] } else { &self.policies };
        // Under `Min` one policy is enough to hold it back, and the status does not say which.
        let shortest = policies.iter().map(|policy| policy.period()).min().unwrap_or_default();
        let used_up = |policy: &Policy| match self.select_policy {
            Select::Min => shortest,
            _ => policy.period(),
        };
        let mut steps = vec![(Duration::ZERO, replicas)];
        let (mut count, mut wait) = (replicas, Duration::ZERO);
        while count < max && wait <= horizon {
            let limits = policies.iter().map(|policy| match last_step {
                Some(ago) if ago + wait < used_up(policy) => replicas,
                _ => {
                    let over = steps.partition_point(|step| step.0 + policy.period() <= wait);
                    policy.limit(steps[..over].last().map_or(replicas, |step| step.1))
                }
            });
            let by_rate = match self.select_policy {
                Select::Max => limits.max(),
                Select::Min => limits.min(),
                Select::Disabled => break,
            };
            // The controller takes the lowest recommendation of its window.
            let lasted = asked.iter().filter(|(ago, _)| *ago + wait >= self.window());
            let lowest =
                if wait >= self.window() { Some(max) } else { lasted.map(|it| it.1).max() };
            if let Some(next) = by_rate.min(lowest).filter(|next| *next > count) {
                count = next.min(max);
                steps.push((wait, count));
            }
            wait += SYNC;
        }
        steps
    }
}
