//! Buys what the plan says for random groups and fleets, and lets kube-scheduler judge it.
//!
//! `FLEETNODE_DRAWS=100..600` runs those seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};

use super::draw::{Draw, TYPES};
use crate::rig::aws::DISCOVER;
use crate::rig::objects::{self, with};
use crate::rig::{Aws, Kube, eventually, fleetnode};

/// The draws that share the cluster at one time.
const AT_ONCE: usize = 25;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("FLEETNODE_DRAWS") else { return 0..10 };
    let (from, to) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("FLEETNODE_DRAWS to be like 500 or 100..200");
    number(from)..number(to)
}

#[tokio::test]
async fn placed_pods_bind_and_no_useless_node_is_left() {
    let (mut kube, aws) = tokio::join!(Kube::start(&[]), Aws::start());
    kube.start_scheduler();
    for (name, _) in TYPES {
        aws.create_template(name, &[("InstanceType", name)]).await;
    }
    let (bench, mut tally) = (Bench { kube, aws }, Tally::default());
    for seeds in seeds().collect::<Vec<_>>().chunks(AT_ONCE) {
        let mut draws: Vec<_> = seeds.iter().map(|seed| Draw::new(*seed)).collect();
        bench
            .create(draws.iter_mut().flat_map(|draw| std::mem::take(&mut draw.objects)).collect())
            .await;
        let mut rounds = vec![bench.round(&draws).await];
        for _ in 0..2 {
            bench.buy(&mut draws, &rounds[rounds.len() - 1].plan).await;
            rounds.push(bench.round(&draws).await);
        }
        draws.iter().for_each(|draw| tally.judge(draw, &rounds));
        bench.clear().await;
    }
    let faults = std::mem::take(&mut tally.faults);
    // Past the test harness, which hides the output of a test that passes.
    writeln!(std::io::stdout(), "{tally:?}").unwrap();
    assert!(
        tally.bound > 0 && faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

struct Bench {
    kube: Kube,
    aws: Aws,
}

/// The cluster once the scheduler has done what it can, and the plan for it.
struct Round {
    /// By fleet, the node of each pod that has one.
    bound: BTreeMap<String, Vec<String>>,
    plan: Value,
}

impl Bench {
    /// Creates the fleets' pods last, as the scheduler is to find all else in place.
    async fn create(&self, objects: Vec<Value>) {
        let waits = |it: &Value| it["kind"] == "Pod" && it["spec"]["nodeName"].is_null();
        let stage = |it: &Value| u8::from(it["kind"] == "Node") + 2 * u8::from(waits(it));
        for now in 0..3 {
            let objects = futures::stream::iter(objects.iter().filter(|it| stage(it) == now));
            let create = async |object| {
                let (status, reply) = self.kube.try_create(object).await;
                assert_eq!(status, 201, "{object}: {reply}");
            };
            objects.for_each_concurrent(4, create).await;
        }
    }

    async fn buy(&self, draws: &mut [Draw], plan: &Value) {
        let mut joined = Vec::new();
        for draw in draws {
            for at in 0..draw.groups.len() {
                for _ in
                    draw.groups[at].instances.len()..figure(plan, &draw.groups[at].name, "target")
                {
                    joined.extend(draw.launch(at));
                }
            }
        }
        self.create(joined).await;
    }

    async fn round(&self, draws: &[Draw]) -> Round {
        let mut bound = self.bound().await;
        loop {
            self.drain_queue().await;
            let before = std::mem::replace(&mut bound, self.bound().await);
            if before == bound {
                break;
            }
        }
        let groups: String = draws.iter().map(Draw::listing).collect();
        let groups = format!("<AutoScalingGroups>{groups}</AutoScalingGroups>");
        self.aws.heal();
        self.aws.fake(move |call| {
            (call.action == "DescribeAutoScalingGroups").then(|| call.answer(&groups))
        });
        let plan = fleetnode(&format!("plan -o json {DISCOVER}")).envs(self.aws.env());
        Round { bound, plan: plan.kube(&self.kube).output().await.json() }
    }

    /// Waits until the scheduler has seen every node and tried every pod: it binds one more pod to
    /// one more node. Pods that are backing off get their turn when no other waits.
    async fn drain_queue(&self) {
        let name = format!("last-{}", fastrand::u32(..));
        let pod = with(
            objects::pod(&name, "0"),
            json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": name}}}),
        );
        self.create(vec![objects::node(&name), pod]).await;
        eventually("the scheduler", async || {
            self.kube.get("Pod", &name).await["spec"]["nodeName"].is_string().then_some(())
        })
        .await;
        self.kube.delete("Pod", &name).await;
        self.kube.delete("Node", &name).await;
        tokio::time::sleep(Duration::from_millis(700)).await;
    }

    async fn bound(&self) -> BTreeMap<String, Vec<String>> {
        let path = "/api/v1/pods?labelSelector=app&fieldSelector=spec.nodeName!=";
        let mut bound = BTreeMap::<_, Vec<_>>::new();
        for pod in self.kube.must("GET", path, &Value::Null).await["items"].as_array().unwrap() {
            let [app, node] = [&pod["metadata"]["labels"]["app"], &pod["spec"]["nodeName"]]
                .map(|it| it.as_str().unwrap().to_owned());
            bound.entry(app).or_default().push(node);
        }
        bound
    }

    async fn clear(&self) {
        for kind in ["Pod", "Node", "Deployment", "DaemonSet"] {
            self.kube
                .must("DELETE", &self.kube.path(kind, ""), &json!({"gracePeriodSeconds": 0}))
                .await;
        }
    }
}

fn figure(plan: &Value, group: &str, field: &str) -> usize {
    let group = plan["groups"].as_array().unwrap().iter().find(|it| it["name"] == group);
    group.unwrap()[field].as_u64().unwrap() as usize
}

impl Round {
    fn unplaced(&self, fleet: &str) -> impl Iterator<Item = &Value> {
        let fleet = format!("default/{fleet}");
        self.plan["unplaced"].as_array().unwrap().iter().filter(move |it| it["fleet"] == *fleet)
    }

    fn nodes_of(&self, app: &str) -> &[String] {
        self.bound.get(app).map_or(&[], Vec::as_slice)
    }
}

#[derive(Debug, Default)]
struct Tally {
    draws: u64,
    replicas: u64,
    bound: u64,
    /// Draws that needed the further round.
    bought_twice: u64,
    /// Draws that then bought for pods which the first plan had listed as unplaced.
    bought_on: u64,
    /// Pods that the first plan placed and the last does not: the scheduler gave their only room
    /// to others, and the plan says why there is no more.
    withdrawn: u64,
    nodes_bought: u64,
    /// Bought nodes that got no pod. None may stay in the floor.
    nodes_empty: u64,
    faults: Vec<String>,
}

impl Tally {
    fn judge(&mut self, draw: &Draw, rounds: &[Round]) {
        let [first, second, last] = rounds else { panic!("three rounds") };
        let mut faults = Vec::new();
        for fleet in &draw.fleets {
            let placed = |round: &Round| {
                fleet.replicas
                    - round
                        .unplaced(&fleet.name)
                        .map(|it| it["replicas"].as_u64().unwrap())
                        .sum::<u64>()
            };
            let counts =
                [first, second, last].map(|it| (placed(it), it.nodes_of(&fleet.name).len() as u64));
            let (placed, bound) = counts[2];
            if bound < placed.min(counts[0].0) {
                let why: Vec<_> = last.unplaced(&fleet.name).map(|it| &it["reason"]).collect();
                faults
                    .push(format!("{}: (placed, bound) by round: {counts:?} {why:?}", fleet.name));
            }
            self.replicas += fleet.replicas;
            self.bound += bound;
            self.withdrawn += counts[0].0.saturating_sub(placed);
        }
        let occupied: BTreeSet<_> = last.bound.values().flatten().collect();
        let count = |round: &Round| {
            draw.fleets.iter().map(|it| round.nodes_of(&it.name).len()).sum::<usize>()
        };
        let buys_on = draw
            .groups
            .iter()
            .any(|it| figure(&last.plan, &it.name, "target") > it.instances.len());
        if buys_on && count(last) == count(second) {
            faults.push(format!("{}: it buys on, although the last round bound no pod", draw.name));
        }
        self.bought_on += u64::from(buys_on);
        let mut twice = false;
        for group in &draw.groups {
            let bought = &group.instances[group.initial..];
            let empty = bought.iter().filter(|(id, _)| !occupied.contains(id)).count();
            let targets = [first, second, last].map(|it| figure(&it.plan, &group.name, "target"));
            if (!buys_on
                && figure(&last.plan, &group.name, "floor") > group.instances.len() - empty)
                || (!bought.is_empty() && !draw.has_use_for(group))
            {
                faults.push(format!(
                    "{}: {empty} nodes are empty, with targets of {targets:?}",
                    group.name
                ));
            }
            twice |= targets[1] > targets[0].max(group.initial);
            self.nodes_bought += bought.len() as u64;
            self.nodes_empty += empty as u64;
        }
        self.draws += 1;
        self.bought_twice += u64::from(twice);
        if !faults.is_empty() {
            self.faults.push(format!("{}\n  {}", faults.join("\n"), draw.describe()));
        }
    }
}
