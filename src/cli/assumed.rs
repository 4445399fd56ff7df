//! `--assume-group`: a made-up group, so that a what-if needs no AWS account.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetnode_core::cloud::{Bounds, ChosenBy, Group, Money, NodeShape, Price, PriceSource};

use crate::failure::Failure;

const FORM: &str = "write it like games:cpu=4,memory=16Gi";
/// The kubelet's default.
const PODS: i64 = 110;
/// The nodes that Kubernetes supports in one cluster.
const MAX: u32 = 5000;

/// Reads `NAME:cpu=Q,memory=Q[,...]`.
pub(super) fn group(text: &str) -> Result<Arc<Group>, String> {
    let (name, settings) =
        text.split_once(':').filter(|(name, _)| !name.trim().is_empty()).ok_or(FORM)?;
    let mut group = Group::new(name.trim().into(), Bounds { min: 0, max: MAX });
    let mut node = NodeShape::default();
    node.allocatable.pods = PODS;
    for (key, value) in [("kubernetes.io/os", "linux"), ("kubernetes.io/arch", "amd64")] {
        node.labels.insert(key.to_owned(), value.to_owned());
    }
    let mut seen = BTreeSet::new();
    for setting in settings.split(',').filter(|setting| !setting.trim().is_empty()) {
        let (key, value) =
            setting.split_once('=').ok_or_else(|| format!("{setting:?} has no value; {FORM}"))?;
        let (key, value) = (key.trim(), value.trim());
        if !seen.insert(key) {
            return Err(format!("it has {key} twice"));
        }
        let count =
            || value.parse().map_err(|_| format!("{key}: {value:?} is not a number of nodes"));
        match (key, key.strip_prefix("label.")) {
            (_, Some(label)) => drop(node.labels.insert(label.to_owned(), value.to_owned())),
            ("min", _) => group.cloud.min = count()?,
            ("max", _) => group.cloud.max = count()?,
            ("price", _) => {
                let hourly = value.parse().ok().and_then(Money::from_units);
                let hourly =
                    hourly.ok_or_else(|| format!("price: {value:?} is not an amount like 0.17"))?;
                group.price = Some(Price { hourly, source: PriceSource::Tag });
            }
            _ if is_resource(key) => {
                node.allocatable.set_quantity(key, value).map_err(|error| {
                    match key.contains('/') {
                        true => format!("{key}: {error}; write a label as label.{key}"),
                        false => format!("{key}: {error}"),
                    }
                })?;
            }
            _ => {
                return Err(format!(
                    "{key:?} is neither a resource, nor min, max, price or label.KEY"
                ));
            }
        }
    }
    if node.allocatable.cpu == 0 || node.allocatable.memory == 0 {
        return Err(format!("it needs cpu and memory; {FORM}"));
    } else if node.allocatable.cpu > 1_000_000 {
        return Err("its cpu is over 1000 cores; write millicores like 3920m".to_owned());
    } else if node.allocatable.memory < 1 << 20 {
        return Err("its memory is a number of bytes; write it like 16Gi".to_owned());
    } else if group.cloud.min > group.cloud.max {
        return Err("its min is above its max".to_owned());
    }
    node.capacity = node.allocatable.clone();
    (group.desired, group.chosen_by, group.template) =
        (group.cloud.min, ChosenBy::Name, Ok(node.into()));
    Ok(group.into())
}

fn is_resource(key: &str) -> bool {
    ["cpu", "memory", "pods", "ephemeral-storage"].contains(&key)
        || key.starts_with("hugepages-")
        || key.contains('/')
}

/// The groups in the order of their names, as a provider gives them.
pub(super) fn sorted(groups: &[Arc<Group>]) -> Result<Vec<Arc<Group>>, Failure> {
    let mut groups = groups.to_vec();
    groups.sort_by(|one, other| one.name.cmp(&other.name));
    match groups.windows(2).find(|pair| pair[0].name == pair[1].name) {
        Some(pair) => Err(Failure::Input(format!("--assume-group names {} twice", pair[0].name))),
        None => Ok(groups),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_has_what_it_is_given() {
        let group =
            group("gpu: cpu=3920m,memory=15Gi,nvidia.com/gpu=1,max=9,price=0.5,label.a.b/c=d")
                .unwrap();
        let node = group.template.clone().unwrap();
        let amounts =
            ["cpu", "memory", "pods", "nvidia.com/gpu"].map(|it| node.allocatable.get(it));
        assert_eq!((amounts, &*node.labels["a.b/c"]), ([3920, 15 << 30, 110, 1], "d"));
        assert_eq!((group.max(), group.price.unwrap().hourly), (9, Money(500_000)));
        assert!(sorted(&[group.clone(), group]).unwrap_err().to_string().contains("gpu twice"));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("cpu=4,memory=1Gi", "write it like"),
            ("a:cpu=4", "needs cpu and memory"),
            ("a:cpu=4,mem=1Gi", "\"mem\" is neither"),
            ("a:cpu=four,memory=1Gi", "cpu: \"four\""),
            ("a:cpu=3920,memory=1Gi", "like 3920m"),
            ("a:cpu=4,memory=16", "like 16Gi"),
            ("a:cpu=4,cpu=2,memory=1Gi", "cpu twice"),
            ("a:cpu=4,memory=1Gi,a.b/pool=games", "label.a.b/pool"),
            ("a:cpu=4,memory", "has no value"),
            ("a:cpu=4,memory=1Gi,min=3,max=2", "above its max"),
            ("a:cpu=4,memory=1Gi,price=-1", "not an amount"),
        ] {
            assert!(group(text).unwrap_err().contains(words), "{text}");
        }
    }
}
