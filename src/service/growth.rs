//! The limit on the nodes added to a group in one boot time, which contains a runaway fleet.

use std::collections::{BTreeMap, VecDeque};

use fleetnode_core::cloud::GroupName;
use fleetnode_core::planner::{GroupPlan, Plan};
use fleetnode_core::time::{after, format_duration};
use jiff::Timestamp;

/// Without `--max-growth`, a group may double in one boot time, or grow by this many.
const DEFAULT_STEP: u32 = 100;

/// Each group's recent sizes.
#[derive(Debug, Default)]
pub(super) struct GrowthLimit {
    /// `--max-growth`; 0 is no limit.
    step: Option<u32>,
    sizes: BTreeMap<GroupName, Sizes>,
}

#[derive(Debug)]
struct Sizes {
    current: u32,
    /// Smaller sizes of the last boot time, rising, each with when it stops counting.
    earlier: VecDeque<(u32, Timestamp)>,
}

impl GrowthLimit {
    pub(super) fn new(step: Option<u32>) -> Self {
        Self { step, sizes: BTreeMap::new() }
    }

    /// Holds back the targets that rise too fast, and says so among the reasons.
    pub(super) fn apply(&mut self, plan: &mut Plan) {
        let mut earlier = std::mem::take(&mut self.sizes);
        for group in &mut plan.groups {
            let fresh = Sizes { current: group.desired, earlier: VecDeque::new() };
            let mut sizes = earlier.remove(&group.name).unwrap_or(fresh);
            sizes.observe(group, plan.at);
            if self.hold_back(group, &sizes) {
                let eases = sizes.earlier.front().map(|(_, until)| *until);
                plan.wake_at = plan.wake_at.into_iter().chain(eases).min();
            }
            self.sizes.insert(group.name.clone(), sizes);
        }
    }

    fn hold_back(&self, group: &mut GroupPlan, sizes: &Sizes) -> bool {
        let smallest = sizes.earlier.front().map_or(sizes.current, |(size, _)| *size);
        let base = smallest.max(group.scheduled).max(group.min);
        let step = self.step.unwrap_or(base.max(DEFAULT_STEP));
        let allowed = base.saturating_add(step).max(group.desired);
        if step == 0 || group.target <= allowed {
            return false;
        }
        group.reasons.push(format!(
            "held at {allowed} nodes for now: the group may grow by {step} from {base} in one \
             boot time of {} (--max-growth)",
            format_duration(group.boot_time)
        ));
        group.target = allowed;
        true
    }
}

impl Sizes {
    fn observe(&mut self, group: &GroupPlan, now: Timestamp) {
        if group.desired > self.current {
            self.earlier.push_back((self.current, after(now, group.boot_time)));
        }
        self.current = group.desired;
        self.earlier.retain(|(size, until)| *size < group.desired && *until > now);
    }
}
