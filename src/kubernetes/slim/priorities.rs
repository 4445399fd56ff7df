//! The ConfigMap of cluster-autoscaler's priority expander.

use std::collections::BTreeMap;

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::meta::RawMeta;
use crate::kubernetes::intern::Name;
use crate::kubernetes::json::{Compiled, Text, TextMap, parse};
use crate::kubernetes::table::Slim;

pub(crate) const PRIORITY_EXPANDER: &str = "cluster-autoscaler-priority-expander";
/// Any namespace may hold such a ConfigMap, and a short pattern can compile to megabytes.
const MOST_PATTERNS: usize = 1000;
const MOST_BYTES: usize = 16 << 20;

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
        let count: usize = written.values().map(Vec::len).sum();
        if count > MOST_PATTERNS {
            return Err(format!("data.priorities: has more than {MOST_PATTERNS} patterns"));
        }
        let mut patterns = Vec::new();
        for (priority, texts) in written {
            for pattern in texts {
                let regex = RegexBuilder::new(&pattern).size_limit(MOST_BYTES / count).build();
                let regex = regex.map_err(|error| {
                    let cause = match error {
                        regex::Error::CompiledTooBig(_) => "is too complex",
                        _ => "is not a regular expression",
                    };
                    format!("data.priorities.{priority}: {pattern:?} {cause}")
                })?;
                patterns.push((priority, regex));
            }
        }
        let patterns = Compiled::new(&text.as_str().into(), patterns);
        Ok(Self { namespace: metadata.namespace, patterns })
    }
}
