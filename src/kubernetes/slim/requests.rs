//! A pod's requests container by container, and the sum that the scheduler makes of them.

use std::collections::BTreeMap;

use fleetnode_core::resources::Resources;
use serde::Deserialize;

use super::shape::{Amounts, PodSpec, Requirements, resources};

/// Amounts by resource. Unlike `Resources`, it tells a request of 0 from none.
pub(crate) type Stated = BTreeMap<String, i64>;

pub(super) fn stated(amounts: &Amounts) -> impl Iterator<Item = (String, i64)> {
    amounts.iter().map(|(name, amount)| (name.clone(), amount.of(name)))
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Requests {
    /// Init containers first, in their order.
    containers: Vec<Container>,
    /// Pod-level requests, which stand in for the containers' sum.
    pod_level: Stated,
    pub(crate) overhead: Resources,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Container {
    name: String,
    /// Whether it ends before the next one starts.
    runs_once: bool,
    /// Whether it is not in the template, and its size is a guess.
    assumed: bool,
    requests: Stated,
}

/// What the kubelet reports of a container.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    name: String,
    resources: Option<Requirements>,
    allocated_resources: Amounts,
}

fn containers(spec: &PodSpec, amounts: impl Fn(&Requirements) -> Stated) -> Vec<Container> {
    let init = spec.init_containers.iter().map(|it| (it, !it.is_sidecar()));
    let all = init.chain(spec.containers.iter().map(|it| (it, false)));
    let containers = all.map(|(it, runs_once)| Container {
        name: it.name.clone(),
        runs_once,
        assumed: it.assumed,
        requests: amounts(&it.resources),
    });
    containers.collect()
}

impl Requests {
    /// With the API server's defaults: a limit without a request becomes the request.
    pub(super) fn of(spec: &PodSpec) -> Self {
        let containers =
            containers(spec, |it| stated(&it.limits).chain(stated(&it.requests)).collect());
        let mut requests = Self { containers, ..Self::default() };
        let mut pod_level = Stated::new();
        for (name, limit) in stated(&spec.resources.limits) {
            // Hugepages cannot be overcommitted, so their request is always the limit.
            let summed = !name.starts_with("hugepages-")
                && requests.containers.iter().any(|it| it.requests.contains_key(&name));
            let amount = if summed { requests.total().get(&name) } else { limit };
            pod_level.insert(name, amount);
        }
        pod_level.extend(stated(&spec.resources.requests));
        (requests.pod_level, requests.overhead) = (pod_level, resources(&spec.overhead));
        requests
    }

    /// Its limits, which add up as requests do.
    pub(super) fn limits_of(spec: &PodSpec) -> Self {
        let containers = containers(spec, |resources| stated(&resources.limits).collect());
        Self { containers, pod_level: stated(&spec.resources.limits).collect(), ..Self::default() }
    }

    /// The template's own containers, each with its name.
    pub(crate) fn written(&self) -> impl Iterator<Item = (&str, &Stated)> {
        self.containers.iter().filter(|it| !it.assumed).map(|it| (&*it.name, &it.requests))
    }

    pub(crate) fn has_pod_level(&self) -> bool {
        !self.pod_level.is_empty()
    }

    /// Gives the containers that a controller will add the size that it is known to give them.
    pub(crate) fn size_assumed(&mut self, requests: &Stated) {
        let assumed = self.containers.iter_mut().filter(|container| container.assumed);
        assumed.for_each(|container| container.requests.clone_from(requests));
    }

    /// What the scheduler sets aside for the pod.
    pub(crate) fn total(&self) -> Resources {
        let (mut total, mut starting) = (Resources::default(), Resources::default());
        for container in &self.containers {
            let mut requests = Resources::default();
            container.requests.iter().for_each(|(name, amount)| requests.set(name, *amount));
            if container.runs_once {
                requests.add(&total);
                starting.raise_to(&requests);
            } else {
                total.add(&requests);
            }
        }
        total.raise_to(&starting);
        self.pod_level.iter().for_each(|(name, amount)| total.set(name, *amount));
        total.add(&self.overhead);
        total.pods = 1;
        total
    }

    /// Gives each container these requests where it states none, as a LimitRange does.
    pub(crate) fn default_to(&mut self, defaults: &Stated) {
        for container in &mut self.containers {
            for (name, amount) in defaults {
                container.requests.entry(name.clone()).or_insert(*amount);
            }
        }
    }

    /// Drops the containers whose size a real pod shows better.
    pub(crate) fn forget_assumed(&mut self) {
        self.containers.retain(|container| !container.assumed);
    }

    /// Adds the containers of `other` that it has none of that name for.
    pub(crate) fn add_missing(&mut self, other: &Self) {
        let known = self.containers.len();
        for container in &other.containers {
            if self.containers[..known].iter().all(|own| own.name != container.name) {
                self.containers.push(container.clone());
            }
        }
        self.overhead.raise_to(&other.overhead);
    }

    /// Takes in what the containers hold. While a resize is under way the scheduler counts the
    /// larger of the old and the new size, and after an infeasible one the old.
    /// Says whether any holds another amount than its spec asks for.
    pub(super) fn observe<'a>(
        &mut self,
        statuses: impl Iterator<Item = &'a ContainerStatus>,
        infeasible: bool,
    ) -> bool {
        let mut differs = false;
        for status in statuses {
            let container = self.containers.iter_mut().find(|it| it.name == status.name);
            let Some((container, held)) = container.zip(status.resources.as_ref()) else {
                continue;
            };
            differs |=
                stated(&held.requests).any(|(name, it)| container.requests.get(&name) != Some(&it));
            if infeasible {
                container.requests.retain(|name, _| name != "cpu" && name != "memory");
            }
            for (name, amount) in stated(&held.requests).chain(stated(&status.allocated_resources))
            {
                let request = container.requests.entry(name).or_default();
                *request = amount.max(*request);
            }
        }
        differs
    }
}
