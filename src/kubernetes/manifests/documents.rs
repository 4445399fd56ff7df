//! From the bytes of a file to its objects: YAML or JSON, documents and lists.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};
use serde_saphyr::{Error, ExternalMessageSource};

use super::value::Parsed;

/// Agones' CRDs, which charts print among the rest, reach about half of it.
const DEEPEST: usize = 100;
/// How many values YAML aliases may stand for.
const MOST_REPLAYED: usize = 100_000;
/// The keys and values of all files together. Each takes up to 350 bytes of memory.
const MOST_VALUES: usize = 2_000_000;
/// More YAML than this has too many values, which would take seconds to find out.
const MOST_YAML_MEBIBYTES: usize = 32;

/// Reads files one after another, within one limit.
#[derive(Default)]
pub(crate) struct Reader {
    values: usize,
}

impl Reader {
    /// Every document that is not empty, with lists replaced by their items.
    pub(crate) fn read(&mut self, bytes: &[u8]) -> Result<Vec<Value>, String> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        if text.contains('\0') {
            return Err("it is not text; give YAML or JSON, saved as UTF-8".to_owned());
        }
        let room = MOST_VALUES.saturating_sub(self.values);
        let mut objects = Vec::new();
        for document in if is_json(&text) { json(&text, room)? } else { yaml(&text, room)? } {
            if let Some(keys) = document.repeated {
                return Err(format!(
                    "a key is repeated with another value ({keys}); \
                     put --- between documents, and give each key once"
                ));
            }
            self.values += document.size;
            unpack(document.value, &mut objects);
        }
        let kustomizes = |object: &Value| {
            object["apiVersion"]
                .as_str()
                .is_some_and(|it| it.starts_with("kustomize.config.k8s.io/"))
        };
        if objects.iter().any(kustomizes) {
            return Err(super::files::KUSTOMIZATION.to_owned());
        }
        Ok(objects)
    }
}

/// YAML's flow style begins with brackets too, but then has a bare word or several documents.
fn is_json(text: &str) -> bool {
    let inside = text.trim_start_matches(|c: char| c.is_whitespace() || c == '{' || c == '[');
    text.trim_start().starts_with(['{', '['])
        && !inside.starts_with(|c: char| c.is_alphabetic() || "'#.".contains(c))
        && !text.contains("\n---")
}

fn json(text: &str, room: usize) -> Result<Vec<Parsed>, String> {
    check_json_size(text, room)?;
    let documents = serde_json::Deserializer::from_str(text).into_iter();
    documents.collect::<Result<_, _>>().map_err(|error| format!("it is not valid JSON: {error}"))
}

/// Counts keys and values before any takes memory, as serde_json has no budget of its own.
fn check_json_size(text: &str, room: usize) -> Result<(), String> {
    let (mut values, mut depth, mut in_word) = (0, 0_usize, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        let word = !matches!(byte, 0..=b' ' | b'"' | b'{' | b'}' | b'[' | b']' | b',' | b':');
        values += usize::from(matches!(byte, b'"' | b'{' | b'[') || word && !in_word);
        in_word = word;
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(b'\\') {
                    bytes.next();
                }
            }
            _ => {}
        }
        if depth > DEEPEST {
            return Err(too_deep());
        } else if values > room {
            return Err(too_many());
        }
    }
    Ok(())
}

fn yaml(text: &str, room: usize) -> Result<Vec<Parsed>, String> {
    if text.len() > MOST_YAML_MEBIBYTES << 20 {
        return Err(format!(
            "it is larger than {MOST_YAML_MEBIBYTES} MiB, the limit for YAML; {EXPORT_LESS}"
        ));
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: room,
            max_total_scalar_bytes: text.len().saturating_mul(2).saturating_add(16 << 20),
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPLAYED },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // `fleetnode.dev/forecast: off` is a word.
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    // Files that were joined have byte-order marks inside.
    let text = text.replace('\u{feff}', "");
    serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| {
        over_limit(&error, false).unwrap_or_else(|| {
            let remedy =
                if text.contains("{{") { "; if it is a template, render it first" } else { "" };
            format!("it is not valid YAML: {error}{remedy}")
        })
    })
}

/// The limit that an error is about, if any.
fn over_limit(error: &Error, in_alias: bool) -> Option<String> {
    match error {
        Error::AliasError { error, .. } => over_limit(error, true),
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => {
                matches!(error.kind(), ErrorKind::RecursionLimitExceeded).then(too_deep)
            }
            _ => None,
        },
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => Some(too_deep()),
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } if !in_alias => Some(too_many()),
        // The other budgets are all of anchors and aliases.
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            Some("its YAML has too many values once aliases expand; write them out".to_owned())
        }
        _ => None,
    }
}

const EXPORT_LESS: &str = "export fewer namespaces or kinds, or plan from the cluster itself";

fn too_many() -> String {
    format!("the files hold more than {MOST_VALUES} keys and values; {EXPORT_LESS}")
}

fn too_deep() -> String {
    format!("it is nested more than {DEEPEST} levels deep")
}

fn unpack(mut document: Value, objects: &mut Vec<Value>) {
    let listed = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    let listed = listed.filter(|_| document.get("items").is_some()).map(str::to_owned);
    match (listed, &mut document) {
        (_, Value::Null) => {}
        (_, Value::Array(items)) => items.drain(..).for_each(|item| unpack(item, objects)),
        (Some(kind), Value::Object(list)) => {
            let Some(Value::Array(items)) = list.remove("items") else { return };
            for mut item in items {
                // The API server leaves the type of a list's items out.
                if let Some(fields) = item.as_object_mut().filter(|_| !kind.is_empty()) {
                    fields.entry("kind").or_insert_with(|| kind.as_str().into());
                    fields.entry("apiVersion").or_insert(list.get("apiVersion").cloned().into());
                }
                unpack(item, objects);
            }
        }
        _ => objects.push(document),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<Value>, String> {
        Reader::default().read(text.as_bytes())
    }

    #[test]
    fn a_repeated_key_is_named_unless_nothing_is_lost() {
        let list = |name| format!("apiVersion: v1\nitems:\n- name: {name}\nkind: List\n");
        for (text, keys) in [
            (&*(list("a") + &list("b")), "(apiVersion, items, kind)"),
            ("spec:\n- {replicas: 3, replicas: 30}", "(replicas)"),
            (r#"{"spec": {"replicas": 3, "replicas": 30}}"#, "(replicas)"),
        ] {
            assert!(read(text).unwrap_err().contains(keys), "{text}");
        }
        let chart = read("kind: A\nkind: A\nlabels: {a: b, a: c}").unwrap();
        assert_eq!(chart[0]["labels"]["a"], "c");
        assert_eq!(read("a: &a {x: 1, y: 1}\nb: {<<: *a, x: 2}").unwrap()[0]["b"]["x"], 2);
    }

    #[test]
    fn a_limit_is_named_truly_and_holds_for_all_files_together() {
        for text in ["[1, 2, 3]", r#"{"a": "\",[1,2"} 1"#, "- a\n- b\n- c"] {
            let mut reader = Reader { values: MOST_VALUES - 7 };
            reader.read(text.as_bytes()).unwrap();
            assert_eq!(reader.read(text.as_bytes()), Err(too_many()), "{text}");
        }
        assert_eq!(read(&"{}".repeat(MOST_VALUES + 1)), Err(too_many()));
        assert!(
            read(&"- a\n".repeat(10 << 20)).unwrap_err().contains("32 MiB, the limit for YAML")
        );
    }

    #[test]
    fn a_piped_kustomization_is_refused() {
        let text = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization";
        assert!(read(text).unwrap_err().contains("render it first"));
    }
}
