//! Which groups are ours: the two flags, read as cluster-autoscaler reads them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{Bounds, GroupName};

/// AWS's limits, in characters. One text past them would fail the call that lists all groups.
const LONGEST_NAME: usize = 255;
const LONGEST_KEY: usize = 128;
const LONGEST_VALUE: usize = 256;

/// Tags that EKS, eksctl and kOps put on a group, with its cluster's name as their value.
const CLUSTER_NAME_TAGS: [&str; 5] = [
    "eks:cluster-name",
    "aws:eks:cluster-name",
    "alpha.eksctl.io/cluster-name",
    "eksctl.cluster.k8s.io/v1alpha1/cluster-name",
    "KubernetesCluster",
];
/// How the tags start that tools put on the groups of every cluster.
const TOOL_TAGS: [&str; 10] = [
    "k8s.io/",
    "kubernetes.io/",
    "eks:",
    "aws:eks:",
    "alpha.eksctl.io/",
    "eksctl.io/",
    "eksctl.cluster.k8s.io/",
    "kops.k8s.io/",
    "KubernetesCluster",
    "terraform-aws-modules",
];

/// How a group came to be registered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChosenBy {
    /// `--nodes` names it.
    Name,
    /// Discovery asks for a tag that the user made up, or for one that names a cluster.
    OwnTag,
    /// Discovery asks only for tags that any cluster's groups may have, such as
    /// `k8s.io/cluster-autoscaler/enabled`.
    SharedTag,
}

/// The cluster that a tag names, if it is a tag of that kind.
pub(crate) fn cluster_named_by<'a>(key: &'a str, value: &'a str) -> Option<&'a str> {
    let autoscaler = key.strip_prefix("k8s.io/cluster-autoscaler/");
    key.strip_prefix("kubernetes.io/cluster/")
        .or(autoscaler
            .filter(|name| !["enabled", "disabled"].contains(name) && !name.contains('/')))
        .or(CLUSTER_NAME_TAGS.contains(&key).then_some(value))
        .filter(|name| !name.is_empty())
}

/// A malformed `--nodes` or `--node-group-auto-discovery` value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; write it like {example}")]
pub struct SelectionError {
    cause: String,
    example: &'static str,
}

/// A group chosen by name. It parses from `MIN:MAX:NAME`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamedGroup {
    pub name: GroupName,
    /// Bounds that may be tighter than the group's own.
    pub bounds: Option<Bounds>,
}

impl FromStr for NamedGroup {
    type Err = SelectionError;

    fn from_str(text: &str) -> Result<Self, SelectionError> {
        let bad = |cause: String| SelectionError { cause, example: "0:50:games (MIN:MAX:NAME)" };
        let [min, max, name] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
            return Err(bad("three parts are needed".to_owned()));
        };
        let size = |which: &str, size: &str| {
            size.parse::<u32>()
                .map_err(|_| bad(format!("{which} {size:?} is not a whole number of zero or more")))
        };
        let (min, max) = (size("MIN", min)?, size("MAX", max)?);
        if min > max {
            return Err(bad(format!("MIN {min} is above MAX {max}")));
        }
        if name.trim().is_empty() || !is_text(name, LONGEST_NAME) {
            return Err(bad(format!("NAME must be 1 to {LONGEST_NAME} printable characters")));
        }
        Ok(Self { name: name.into(), bounds: Some(Bounds { min, max }) })
    }
}

/// Tags that a group must all have. It parses from `asg:tag=KEY[=VALUE][,...]`.
///
/// The empty filter, which is the default, matches no group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TagFilter(BTreeMap<String, Option<String>>);

impl TagFilter {
    /// Matches the groups that have this tag, with any value.
    pub fn key(key: &str) -> Self {
        Self(BTreeMap::from([(key.to_owned(), None)]))
    }

    /// Requires the tags of `more` as well. For a key in both, `more` wins.
    #[must_use]
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// Whether it names no tag.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each key, and its value unless any will do.
    pub fn tags(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_deref()))
    }

    /// How the groups that it matches count as chosen.
    pub fn chooses_by(&self) -> ChosenBy {
        let shared = |(key, value): (&str, Option<&str>)| {
            TOOL_TAGS.iter().any(|start| key.starts_with(start))
                && cluster_named_by(key, value.unwrap_or("")).is_none()
        };
        if self.tags().all(shared) { ChosenBy::SharedTag } else { ChosenBy::OwnTag }
    }

    /// Whether a group with these tags is chosen.
    pub fn matches(&self, tags: &BTreeMap<String, String>) -> bool {
        !self.is_empty()
            && self.tags().all(|(key, wanted)| {
                tags.get(key).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
            })
    }
}

impl FromStr for TagFilter {
    type Err = SelectionError;

    fn from_str(text: &str) -> Result<Self, SelectionError> {
        let bad = |cause: String| SelectionError { cause, example: "asg:tag=KEY,KEY=VALUE" };
        let items = text
            .strip_prefix("asg:tag=")
            .ok_or_else(|| bad("it must start with asg:tag=".to_owned()))?;
        let tag = |item: &str| {
            let (key, value) = item.split_once('=').unwrap_or((item, ""));
            if key.is_empty() || !is_text(key, LONGEST_KEY) {
                return Err(bad(format!("a key must be 1 to {LONGEST_KEY} printable characters")));
            }
            if !is_text(value, LONGEST_VALUE) {
                return Err(bad(format!(
                    "the value of {key} must be at most {LONGEST_VALUE} printable characters"
                )));
            }
            Ok((key.to_owned(), (!value.is_empty()).then(|| value.to_owned())))
        };
        items.split(',').map(tag).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for TagFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = |(key, value): (&str, Option<&str>)| {
            value.map_or_else(|| key.to_owned(), |value| format!("{key}={value}"))
        };
        write!(f, "asg:tag={}", self.tags().map(item).collect::<Vec<_>>().join(","))
    }
}

fn is_text(text: &str, longest: usize) -> bool {
    text.chars().count() <= longest && !text.contains(char::is_control)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(text: &str) -> TagFilter {
        text.parse().unwrap()
    }

    fn tags(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn nodes_is_cut_at_its_first_two_colons() {
        let named: NamedGroup = "1:10:Team/a,b=c:d".parse().unwrap();
        assert_eq!(named.name.as_str(), "Team/a,b=c:d");
        assert_eq!(named.bounds, Some(Bounds { min: 1, max: 10 }));
    }

    #[test]
    fn malformed_nodes_names_the_part_at_fault() {
        let long = format!("0:1:{}", "x".repeat(256));
        for (text, cause) in [
            ("games", "three parts"),
            ("1:games", "three parts"),
            ("-1:5:games", "MIN \"-1\""),
            (" 1:5:games", "MIN \" 1\""),
            ("1:99999999999:games", "MAX"),
            ("6:5:games", "above"),
            ("0:5:", "NAME"),
            ("0:5:games\r", "NAME"),
            (&long, "NAME"),
        ] {
            let error = text.parse::<NamedGroup>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn a_key_alone_or_with_an_empty_value_matches_any_value() {
        let filter = filter("asg:tag=a,b=,eks:c=x=y");
        assert!(filter.matches(&tags(&[("a", "1"), ("b", "2"), ("eks:c", "x=y")])));
        assert!(!filter.matches(&tags(&[("a", "1"), ("b", "2"), ("eks:c", "x")])));
        assert!(!filter.matches(&tags(&[("A", "1"), ("b", "2"), ("eks:c", "x=y")])));
    }

    #[test]
    fn several_filters_are_one_conjunction_and_the_last_value_wins() {
        let both = filter("asg:tag=a=1,b").and(filter("asg:tag=a=2,c"));
        assert_eq!(both.to_string(), "asg:tag=a=2,b,c");
    }

    #[test]
    fn a_filter_is_shared_unless_it_names_a_cluster_or_a_tag_of_the_users() {
        let with = |more| filter(&format!("asg:tag=k8s.io/cluster-autoscaler/enabled{more}"));
        for more in ["", "=true", ",eks:cluster-name", ",eks:nodegroup-name=games"] {
            assert_eq!(with(more).chooses_by(), ChosenBy::SharedTag, "{more}");
        }
        for more in [",team=games", ",k8s.io/cluster-autoscaler/prod", ",eks:cluster-name=prod"] {
            assert_eq!(with(more).chooses_by(), ChosenBy::OwnTag, "{more}");
        }
    }

    #[test]
    fn each_tools_tag_names_its_cluster() {
        for (key, value, cluster) in [
            ("kubernetes.io/cluster/prod", "owned", Some("prod")),
            ("k8s.io/cluster-autoscaler/prod", "", Some("prod")),
            ("eks:cluster-name", "prod", Some("prod")),
            ("KubernetesCluster", "prod", Some("prod")),
            ("k8s.io/cluster-autoscaler/enabled", "true", None),
            ("k8s.io/cluster-autoscaler/node-template/label/pool", "prod", None),
        ] {
            assert_eq!(cluster_named_by(key, value), cluster, "{key}");
        }
    }

    #[test]
    fn no_filter_can_match_every_group() {
        assert!(!TagFilter::default().matches(&tags(&[("a", "1")])));
        for text in ["", "asg:tag=", "asg:tag=a,", "asg:tag==v", "mig:tag=a", "asg:name=a", "a=b"] {
            assert!(text.parse::<TagFilter>().is_err(), "{text}");
        }
    }
}
