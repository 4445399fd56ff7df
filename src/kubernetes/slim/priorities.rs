//! The ConfigMap of cluster-autoscaler's priority expander.

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;

use super::meta::RawMeta;
use crate::kubernetes::intern::Name;
use crate::kubernetes::json::{Compiled, Text, TextMap, parse};
use crate::kubernetes::table::Slim;

pub(crate) const PRIORITY_EXPANDER: &str = "cluster-autoscaler-priority-expander";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Priorities {
    pub(crate) namespace: Name,
    patterns: Compiled<Vec<(i32, Regex)>>,
}

impl Priorities {
    /// The highest priority that has a pattern which is found in the group's name.
    pub(crate) fn of(&self, group: &str) -> Option<i32> {
        let matching = self.patterns.iter().filter(|(_, pattern)| pattern.is_match(group));
        matching.map(|(priority, _)| *priority).max()
    }
}

impl Slim for Priorities {
    fn read(json: &str, _: &mut Vec<String>) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct ConfigMap {
            metadata: RawMeta,
            #[serde(default)]
            data: TextMap,
        }
        let ConfigMap { metadata, data } = parse(json)?;
        let Text(text) = data.get("priorities").ok_or("data.priorities: is required")?;
        let options = serde_saphyr::options! { with_snippet: false };
        let written: BTreeMap<i32, Vec<String>> =
            serde_saphyr::from_str_with_options(text, options)
                .map_err(|error| format!("data.priorities: {error}"))?;
        let mut patterns = Vec::new();
        for (priority, texts) in written {
            for pattern in texts {
                let regex = Regex::new(&pattern).map_err(|_| {
                    format!("data.priorities.{priority}: {pattern:?} is not a regular expression")
                })?;
                patterns.push((priority, regex));
            }
        }
        let patterns = Compiled::new(&text.as_str().into(), patterns);
        Ok(Self { namespace: metadata.namespace, patterns })
    }
}
