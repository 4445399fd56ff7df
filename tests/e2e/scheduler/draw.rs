//! Random groups and fleets. A node selector keeps each draw to itself, so many share a cluster.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::objects::{self, object, with};

const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// Instance types, with the millicores that EKS leaves to pods.
pub(super) const TYPES: [(&str, u32); 3] =
    [("m5.large", 1930), ("m5.xlarge", 3920), ("m5.2xlarge", 7910)];

pub(super) struct Draw {
    pub(super) name: String,
    pub(super) groups: Vec<Group>,
    pub(super) fleets: Vec<Fleet>,
    /// The zone that its DaemonSet selects, if any, and the millicores of its pod.
    daemon: Option<(Option<&'static str>, u32)>,
    /// The nodes and pods that are there at the start, and the fleets with all that they need.
    pub(super) objects: Vec<Value>,
    random: Rng,
}

#[derive(Debug)]
pub(super) struct Group {
    pub(super) name: String,
    size: (&'static str, u32),
    zones: Vec<&'static str>,
    tier: &'static str,
    tainted: bool,
    max: usize,
    /// Each instance's ID and zone.
    pub(super) instances: Vec<(String, &'static str)>,
    /// How many of them were there at the start.
    pub(super) initial: usize,
}

pub(super) struct Fleet {
    pub(super) name: String,
    pub(super) replicas: u64,
    cpu: u32,
    pub(super) spec: Value,
}

impl Draw {
    pub(super) fn new(seed: u64) -> Self {
        let (name, mut random) = (format!("d{seed}"), Rng::with_seed(seed));
        let groups = (0..random.u8(1..=3)).map(|at| Group {
            name: format!("{name}-g{at}"),
            size: random.choice(TYPES).unwrap(),
            zones: if random.u8(..3) == 0 {
                ZONES.to_vec()
            } else {
                vec![random.choice(ZONES).unwrap()]
            },
            tier: random.choice(["gold", "iron"]).unwrap(),
            tainted: random.u8(..5) == 0,
            max: if random.u8(..8) == 0 { 3 } else { 60 },
            instances: Vec::new(),
            initial: random.usize(..3),
        });
        let groups = groups.collect();
        let zone = random.bool().then(|| random.choice(ZONES).unwrap());
        let daemon = (random.u8(..3) == 0).then(|| (zone, random.choice([200, 900]).unwrap()));
        let mut draw =
            Self { name, groups, fleets: Vec::new(), daemon, objects: Vec::new(), random };
        draw.add_daemon_set();
        for group in 0..draw.groups.len() {
            for _ in 0..draw.groups[group].initial {
                let joined = draw.launch(group);
                draw.objects.extend(joined);
                draw.add_tenant(group);
            }
        }
        (0..draw.random.u8(1..=3)).for_each(|_| draw.add_fleet());
        draw
    }

    /// Launches an instance as Auto Scaling does, in any zone with the fewest. Gives its node, after
    /// the DaemonSet's pod.
    pub(super) fn launch(&mut self, at: usize) -> Vec<Value> {
        let group = &mut self.groups[at];
        self.random.shuffle(&mut group.zones);
        let count = |zone: &&&str| group.instances.iter().filter(|it| it.1 == **zone).count();
        let zone = *group.zones.iter().min_by_key(count).unwrap();
        let id = format!("i-{:017x}", self.random.u64(..));
        group.instances.push((id.clone(), zone));

        let (kind, cpu) = group.size;
        let taints = group.tainted.then(|| json!([{"key": "dedicated", "effect": "NoSchedule"}]));
        let labels = json!({"draw": self.name, "tier": group.tier, "node.kubernetes.io/instance-type": kind});
        let node = json!({
            "metadata": {"labels": labels},
            "spec": {"taints": taints},
            "status": {"allocatable": {"cpu": format!("{cpu}m")}},
        });
        let node = with(objects::node(&format!("aws:///{zone}/{id}")), node);
        let daemon = self.daemon.filter(|(only, _)| only.is_none_or(|only| only == zone));
        let daemon = daemon.map(|(_, cpu)| {
            let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": self.name, "uid": "1"});
            let pod = objects::pod(&format!("daemon-{id}"), &format!("{cpu}m"));
            with(pod, json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": id}}))
        });
        daemon.into_iter().chain([node]).collect()
    }

    fn add_daemon_set(&mut self) {
        let Some((zone, cpu)) = self.daemon else { return };
        let selector = json!({"draw": self.name, ZONE: zone});
        let spec = json!({"nodeSelector": selector, "tolerations": [{"operator": "Exists"}]});
        let set = objects::daemon_set(&self.name, &format!("{cpu}m"));
        self.objects.push(with(set, json!({"spec": {"template": {"spec": spec}}})));
    }

    /// Puts a pod of no fleet on the group's latest node. Some will not have the first fleet near.
    fn add_tenant(&mut self, group: usize) {
        let node = &self.groups[group].instances.last().unwrap().0;
        let cpu = format!("{}m", self.random.u32(1..=10) * 100);
        let avoids = (self.random.u8(..5) == 0).then(|| self.term("podAntiAffinity", "f0", HOST));
        let patch = json!({
            "metadata": {"labels": {"app": format!("{}-tenant", self.name)}},
            "spec": with(json!({"nodeName": node}), avoids.unwrap_or(json!({}))),
        });
        self.objects.push(with(objects::pod(&format!("tenant-{node}"), &cpu), patch));
    }

    fn add_fleet(&mut self) {
        let own = format!("f{}", self.fleets.len());
        let name = format!("{}-{own}", self.name);
        let (replicas, cpu) =
            (self.random.u32(1..=10), self.random.choice([250, 600, 1100, 1700]).unwrap());
        let mut spec = objects::pod_spec(&format!("{cpu}m"));
        spec["nodeSelector"] = json!({"draw": self.name});
        if self.random.bool() {
            spec["tolerations"] = json!([{"key": "dedicated", "operator": "Exists"}]);
        }
        for _ in 0..self.random.u8(..=2) {
            self.constrain(&mut spec, &own);
        }
        let fleet = json!({
            "metadata": {"annotations": {"fleetnode.dev/follow": "true"}},
            "spec": {"template": {"spec": spec}},
        });
        self.objects.push(with(objects::deployment(&name, replicas, "1"), fleet));
        self.objects.extend((0..replicas).map(|at| {
            let pod = object("v1", "Pod", &format!("{name}-{at}"), spec.clone());
            with(pod, json!({"metadata": {"labels": {"app": name}}}))
        }));
        self.fleets.push(Fleet { name, replicas: replicas.into(), cpu, spec });
    }

    fn constrain(&mut self, spec: &mut Value, own: &str) {
        let nodes = self.groups.iter().flat_map(|group| &group.instances).map(|it| it.0.as_str());
        let nodes: Vec<_> = nodes.chain(["gone"]).collect();
        let node_term =
            |term| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}});
        let not_in =
            |key, values: &[&str]| json!([{"key": key, "operator": "NotIn", "values": values}]);
        let (skew, zone) = (self.random.u8(1..=2), self.random.choice(ZONES).unwrap());
        let app = format!("{}-{own}", self.name);
        let spread = |key| {
            json!({"maxSkew": skew, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule",
                   "labelSelector": {"matchLabels": {"app": app}}})
        };
        let patch = match self.random.u8(..16) {
            0 => json!({"nodeSelector": {"tier": "gold"}}),
            1 => json!({"nodeSelector": {ZONE: zone}}),
            2 => node_term(json!({"matchExpressions": not_in(HOST, &nodes)})),
            3 => node_term(json!({"matchFields": not_in("metadata.name", &nodes[..1])})),
            4 => self.term("podAntiAffinity", own, HOST),
            5 => self.term("podAntiAffinity", own, ZONE),
            6 => self.term("podAntiAffinity", "tenant", if skew == 1 { HOST } else { ZONE }),
            7 => self.term("podAntiAffinity", "f0", HOST),
            8 => self.term("podAffinity", "tenant", if skew == 1 { HOST } else { ZONE }),
            9 => self.term("podAffinity", own, ZONE),
            10 | 11 => json!({"topologySpreadConstraints": [spread(ZONE)]}),
            12 => json!({"topologySpreadConstraints": [spread(HOST)]}),
            13 => json!({"topologySpreadConstraints": [spread(ZONE), spread(HOST)]}),
            14 => {
                let address = self.random.choice(["0.0.0.0", "10.0.0.1", "10.0.0.2"]);
                let port = json!({"containerPort": 80, "hostPort": 80, "hostIP": address});
                json!({"containers": [with(spec["containers"][0].clone(), json!({"ports": [port]}))]})
            }
            _ if spec["volumes"].is_array() => json!({}),
            _ => {
                self.objects.extend(bound_volume(&app, zone));
                json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": app}}]})
            }
        };
        json_patch::merge(spec, &patch);
    }

    fn term(&self, kind: &str, app: &str, key: &str) -> Value {
        let selector = json!({"matchLabels": {"app": format!("{}-{app}", self.name)}});
        json!({"affinity": {kind: {REQUIRED: [{"labelSelector": selector, "topologyKey": key}]}}})
    }

    /// Whether some fleet's pod would fit an empty node of this group, by size, tier and taint.
    pub(super) fn has_use_for(&self, group: &Group) -> bool {
        self.fleets.iter().any(|Fleet { cpu, spec, .. }| {
            *cpu <= group.size.1
                && spec["nodeSelector"]["tier"].as_str().is_none_or(|tier| tier == group.tier)
                && (!group.tainted || spec["tolerations"].is_array())
        })
    }

    /// Its groups, as DescribeAutoScalingGroups lists them.
    pub(super) fn listing(&self) -> String {
        let describe = |group: &Group| {
            let member = |inner: String| format!("<member>{inner}</member>");
            let tag =
                |key: &str, value: &str| member(format!("<Key>{key}</Key><Value>{value}</Value>"));
            let node_tag =
                |key, value| tag(&format!("k8s.io/cluster-autoscaler/node-template/{key}"), value);
            let mut tags = tag("fleetnode-test", "true");
            tags += &(node_tag("label/draw", &self.name) + &node_tag("label/tier", group.tier));
            tags.extend(group.tainted.then(|| node_tag("taint/dedicated", ":NoSchedule")));
            let zones: String = group.zones.iter().map(|zone| member((*zone).to_owned())).collect();
            let instances = group.instances.iter().map(|(id, zone)| {
                member(format!(
                    "<InstanceId>{id}</InstanceId><AvailabilityZone>{zone}</AvailabilityZone>\
                     <LifecycleState>InService</LifecycleState>"
                ))
            });
            member(format!(
                "<AutoScalingGroupName>{}</AutoScalingGroupName><MinSize>0</MinSize>\
                 <MaxSize>{}</MaxSize><DesiredCapacity>{}</DesiredCapacity><LaunchTemplate>\
                 <LaunchTemplateName>{}</LaunchTemplateName><Version>1</Version></LaunchTemplate>\
                 <AvailabilityZones>{zones}</AvailabilityZones><Instances>{}</Instances><Tags>{tags}</Tags>",
                group.name,
                group.max,
                group.instances.len(),
                group.size.0,
                instances.collect::<String>(),
            ))
        };
        self.groups.iter().map(describe).collect()
    }

    /// What was drawn, for the report of a failure.
    pub(super) fn describe(&self) -> String {
        let groups = self.groups.iter().map(|group| format!("\n  {group:?}"));
        let fleets =
            self.fleets.iter().map(|it| format!("\n  {} x {}: {}", it.replicas, it.name, it.spec));
        format!("DaemonSet: {:?}{}", self.daemon, groups.chain(fleets).collect::<String>())
    }
}

/// A volume in this zone and the claim that is bound to it, both with this name.
fn bound_volume(name: &str, zone: &str) -> [Value; 2] {
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
    let (size, modes) = (json!({"storage": "1Gi"}), json!(["ReadWriteMany"]));
    let volume = json!({
        "capacity": size, "accessModes": modes, "csi": {"driver": "example.test", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let claim = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": name});
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}});
    [
        object("v1", "PersistentVolume", name, volume),
        with(object("v1", "PersistentVolumeClaim", name, claim), bound),
    ]
}
