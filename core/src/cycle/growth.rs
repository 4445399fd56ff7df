//! The limit on the nodes added to a group in one boot time, which contains a runaway fleet.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;

use crate::cloud::GroupName;
use crate::planner::{GroupPlan, Reason, Settings};
use crate::time::{Monotonic, Now};

/// Each group's smaller sizes of the last boot time, rising, each with when it was left.
pub(super) type StoredSizes = BTreeMap<GroupName, Vec<(u32, Timestamp)>>;

/// Each group's recent sizes.
#[derive(Debug, Clone, Default)]
pub(super) struct GrowthLimit {
    sizes: BTreeMap<GroupName, Sizes>,
    /// What an earlier process stored, until the next plan takes it in.
    restored: StoredSizes,
}

#[derive(Debug, Clone)]
struct Sizes {
    current: u32,
    /// Smaller sizes of the last boot time, rising, each with when it was left.
    earlier: VecDeque<(u32, Now)>,
}

impl GrowthLimit {
    /// Holds back the targets that rise too fast. Answers when the first of them may rise again.
    pub(super) fn apply(
        &mut self,
        plans: &mut [GroupPlan],
        settings: &Settings,
        now: Now,
    ) -> Option<Monotonic> {
        let (mut before, mut restored) =
            (std::mem::take(&mut self.sizes), std::mem::take(&mut self.restored));
        let eases = plans.iter_mut().filter_map(|plan| {
            let mut sizes = before.remove(&plan.name).unwrap_or_else(|| {
                Sizes::first_seen(plan, restored.remove(&plan.name).unwrap_or_default(), now)
            });
            sizes.observe(plan, now);
            let eases = sizes.hold_back(plan, settings);
            self.sizes.insert(plan.name.clone(), sizes);
            eases
        });
        eases.min()
    }

    pub(super) fn stored(&self) -> StoredSizes {
        let growing = self.sizes.iter().filter(|(_, sizes)| !sizes.earlier.is_empty());
        let stored =
            |sizes: &Sizes| sizes.earlier.iter().map(|(size, at)| (*size, at.wall)).collect();
        growing
            .map(|(name, sizes)| (name.clone(), stored(sizes)))
            .chain(self.restored.clone())
            .collect()
    }

    pub(super) fn restore(&mut self, stored: StoredSizes) {
        self.restored = stored;
    }
}

impl Sizes {
    /// A process may end before it has stored a raise, so nodes on their way count as just asked for.
    fn first_seen(plan: &GroupPlan, mut stored: Vec<(u32, Timestamp)>, now: Now) -> Self {
        stored.push((plan.desired.saturating_sub(plan.coming), now.wall));
        stored.sort_unstable();
        let left = |at: Timestamp| Now { wall: at.min(now.wall), monotonic: now.past(at) };
        let earlier = stored.into_iter().map(|(size, at)| (size, left(at))).collect();
        Self { current: plan.desired, earlier }
    }

    fn observe(&mut self, plan: &GroupPlan, now: Now) {
        if plan.desired > self.current {
            self.earlier.push_back((self.current, now));
        }
        self.current = plan.desired;
        let recent = |left: &Now| now.monotonic.since(left.monotonic) < plan.boot_time;
        self.earlier.retain(|(size, left)| *size < plan.desired && recent(left));
    }

    fn hold_back(&self, plan: &mut GroupPlan, settings: &Settings) -> Option<Monotonic> {
        let smallest = self.earlier.front();
        let base = smallest.map_or(self.current, |(size, _)| *size).max(plan.min);
        let allowed = settings.grown(base).max(plan.desired);
        if plan.target <= allowed {
            return None;
        }
        let (from, to, boot_time) = (plan.target.into(), allowed.into(), plan.boot_time);
        plan.reasons.0.push(Reason::Growth { from, to, base: base.into(), boot_time });
        plan.target = allowed;
        smallest.map(|(_, left)| left.monotonic.after(boot_time))
    }
}
