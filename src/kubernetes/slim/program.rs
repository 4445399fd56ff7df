//! How another controller was started: the flags and variables of its container.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::meta::Raw;
use crate::kubernetes::json::{Text, parse};

/// A container's command line and environment.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Program {
    name: Text,
    image: Text,
    command: Vec<Text>,
    args: Vec<Text>,
    env: Vec<Variable>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: Text,
    value: Option<Text>,
}

/// The containers of a pod's spec.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Programs {
    pub(crate) containers: Vec<Program>,
}

impl Program {
    /// A variable whose value is written out.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().rfind(|variable| *variable.name == *name)?.value.as_deref()
    }

    /// Each value of a flag, as `--name=value` or `--name value`, in a shell's line too.
    pub(crate) fn flag(&self, name: &str) -> Vec<&str> {
        let words = self.command.iter().chain(&self.args).flat_map(|text| text.split_whitespace());
        let (mut words, mut values) = (words.map(unquoted), Vec::new());
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix("--") else { continue };
            match flag.split_once('=') {
                Some((flag, value)) if flag == name => values.push(unquoted(value)),
                None if flag == name => values.extend(words.next()),
                _ => {}
            }
        }
        // The kubelet fills these in.
        let variable = |value: &str| self.variable(value.strip_prefix("$(")?.strip_suffix(')')?);
        values.into_iter().map(|value| variable(value).unwrap_or(value)).collect()
    }

    fn is_cluster_autoscaler(&self) -> bool {
        let image = self.image.rsplit('/').next().and_then(|it| it.split([':', '@']).next());
        let command = self.command.first().and_then(|path| path.rsplit('/').next());
        [image, command, Some(&*self.name)]
            .into_iter()
            .flatten()
            .any(|name| name.contains("cluster-autoscaler"))
    }
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(['"', '\''])
}

/// The flags of cluster-autoscaler that bear on a plan, each with its value.
#[derive(Debug, PartialEq)]
pub(crate) struct AutoscalerFlags(pub(crate) Vec<(&'static str, String)>);

impl AutoscalerFlags {
    const READ: [&'static str; 7] = [
        "max-nodes-total",
        "cores-total",
        "memory-total",
        "gpu-total",
        "startup-taint",
        "ignore-taint",
        "status-taint",
    ];

    /// From a pod's JSON, if the pod is cluster-autoscaler's.
    pub(super) fn of(pod: &str) -> Option<Self> {
        // Spares all other pods the reading of their arguments and variables.
        static NAMED: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"cluster-autoscaler[^.]").ok());
        NAMED.as_ref()?.find(pod)?;
        let Raw::<Programs, serde::de::IgnoredAny> { spec, .. } = parse(pod).ok()?;
        let program = spec.containers.iter().find(|program| program.is_cluster_autoscaler())?;
        let values = |flag| program.flag(flag).into_iter().map(move |it| (flag, it.to_owned()));
        Some(Self(Self::READ.into_iter().flat_map(values).collect()))
    }
}
