//! A seeded property test: lookups, refreshes, writes and unregisters in any order and overlap.

use std::collections::BTreeMap;

use fleetnode_core::cloud::{InstanceId, NamedGroup};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Debug, Clone, Copy)]
enum Step {
    Register,
    Unregister,
    Launch,
    Resize(u32),
    Terminate,
    LookUp(u32),
    Refresh,
    Regenerate,
    Read,
    Delay(u64),
    Throttle(bool),
    Pass(u64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => Just(Step::Register),
        1 => Just(Step::Unregister),
        2 => Just(Step::Launch),
        2 => (50..60u32).prop_map(Step::Resize),
        1 => Just(Step::Terminate),
        3 => (0..4u32).prop_map(Step::LookUp),
        2 => Just(Step::Refresh),
        1 => Just(Step::Regenerate),
        1 => Just(Step::Read),
        3 => (0..3u64).prop_map(|speed| Step::Delay([0, 900, 20_000][speed as usize])),
        1 => prop::bool::weighted(0.3).prop_map(Step::Throttle),
        3 => (1..9000u64).prop_map(Step::Pass),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn races_leave_the_registry_right(steps in prop::collection::vec((step(), 0..3usize), 1..80)) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(play(steps));
    }
}

/// What must be true, whatever is under way.
struct Story {
    world: World,
    /// The registered groups, each with the size last written while it was in memory.
    registered: BTreeMap<&'static str, Option<u32>>,
    launched: BTreeMap<&'static str, u32>,
    terminated: Vec<(&'static str, InstanceId)>,
    lookups: tokio::task::JoinSet<()>,
}

async fn play(steps: Vec<(Step, usize)>) {
    let aws = Arc::new(Fake::default());
    NAMES.iter().for_each(|name| aws.lock().add(name, &[]));
    NAMES.iter().for_each(|name| aws.lock().group(name).desired = 50);
    let world = World { registry: Registry::over(aws.clone()), aws };
    let (registered, launched, terminated, lookups) = Default::default();
    let mut story = Story { world, registered, launched, terminated, lookups };
    for (step, group) in steps {
        story.take(step, NAMES[group]).await;
        tokio::task::yield_now().await;
        story.check();
    }
    story.settles().await;
}

impl Story {
    async fn take(&mut self, step: Step, name: &'static str) {
        let (registry, group) = (self.world.registry.clone(), GroupName::from(name));
        match step {
            Step::Register => {
                let changed = registry.register(NamedGroup { name: group, bounds: None });
                assert_eq!(changed, !self.registered.contains_key(name));
                self.registered.entry(name).or_default();
            }
            Step::Unregister => {
                assert_eq!(registry.unregister(&group), self.registered.remove(name).is_some());
                self.terminated.retain(|(owner, _)| *owner != name);
            }
            Step::Launch => {
                let count = self.launched.entry(name).or_default();
                let instance = crate::fake::instance(&format!("i-{name}{count}"));
                self.world.aws.lock().group(name).instances.push(instance);
                *count += 1;
            }
            Step::Resize(size) if registry.group(&group).is_some() => {
                registry.set_desired(&PERMIT, &group, size).await.unwrap();
                self.registered.insert(name, Some(size));
            }
            Step::Resize(_) => {}
            Step::Terminate => self.terminate(name).await,
            Step::LookUp(n) => drop(self.lookups.spawn(async move {
                let owner = registry.find_for_instance(&format!("i-{name}{n}")).await;
                assert!(owner.ok().flatten().is_none_or(|owner| owner == group));
            })),
            Step::Refresh => drop(tokio::spawn(async move { registry.refresh().await })),
            Step::Regenerate => drop(tokio::spawn(async move { registry.regenerate().await })),
            Step::Read => drop(tokio::spawn(async move { registry.read(&group).await })),
            Step::Delay(millis) => self.world.aws.lock().delay = Duration::from_millis(millis),
            Step::Throttle(true) => self.world.throttle("list"),
            Step::Throttle(false) => self.world.heal(),
            Step::Pass(millis) => tokio::time::sleep(Duration::from_millis(millis)).await,
        }
    }

    async fn terminate(&mut self, name: &'static str) {
        let Some(group) = self.world.registry.group(&name.into()) else { return };
        let Some(instance) = group.live().next() else { return };
        match self.world.registry.terminate(&PERMIT, &group.name, &instance.id, true).await {
            // The listing that comes first when memory is old.
            Err(CloudError::Throttled(_)) => return,
            result => result.unwrap(),
        }
        self.registered.insert(name, Some(self.world.aws.lock().group(name).desired));
        self.terminated.push((name, instance.id.clone()));
    }

    fn check(&self) {
        let groups = self.world.registry.groups();
        let state = self.world.registry.0.state.lock();
        for group in groups {
            let written = *self.registered.get(group.name.as_str()).expect("it came back");
            assert!(written.is_none_or(|size| size == group.desired), "a write was undone");
            for instance in &group.instances {
                assert_eq!(state.owners.get(instance.id.as_str()).unwrap().group, group.name);
                let ended = self.terminated.iter().any(|(_, id)| *id == instance.id);
                assert!(!(ended && instance.is_live()), "{} came back", instance.id);
            }
        }
        for name in NAMES.iter().filter(|name| !self.registered.contains_key(*name)) {
            assert!((0..4).all(|n| state.owners.get(&format!("i-{name}{n}")).is_none()));
        }
    }

    /// Once AWS is well, one refresh makes memory the truth, whatever was cached as foreign.
    async fn settles(mut self) {
        self.world.heal();
        self.world.aws.lock().delay = Duration::ZERO;
        self.world.refresh().await;
        pass(200).await;
        self.check();
        std::mem::take(&mut self.lookups).join_all().await;
        for name in NAMES {
            let truth = self.world.aws.lock().group(name).clone();
            let registered = self.registered.contains_key(name);
            let memory = self.world.registry.group(&truth.name);
            assert_eq!(memory.map(|group| group.desired), registered.then_some(truth.desired));
            for instance in truth.instances {
                let owner = self.world.owner(instance.id.as_str()).await;
                assert_eq!(owner.as_deref(), registered.then_some(name));
            }
        }
    }
}
