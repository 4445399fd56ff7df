//! From the text of a file to its objects: YAML or JSON, documents and lists.

use serde_json::Value;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

/// Agones' CRDs, which charts print among the rest, reach about half of it.
const DEEPEST: usize = 100;
/// How many values YAML aliases may stand for.
const MOST_REPLAYED: usize = 100_000;
/// More values than a file of the largest size has if it is written out.
const MOST_VALUES: usize = 8_000_000;

/// Every document that is not empty, with lists replaced by their items.
pub(super) fn read(text: &str) -> Result<Vec<Value>, String> {
    let documents = if text.trim_start().starts_with(['{', '[']) {
        // YAML's flow style begins the same way.
        json(text).or_else(|error| yaml(text).map_err(|_| error))
    } else {
        yaml(text)
    };
    let mut objects = Vec::new();
    documents?.into_iter().for_each(|document| unpack(document, &mut objects));
    Ok(objects)
}

fn json(text: &str) -> Result<Vec<Value>, String> {
    let documents: Result<Vec<_>, _> =
        serde_json::Deserializer::from_str(text).into_iter().collect();
    match documents {
        Ok(documents) if documents.iter().all(|one| depth(one) <= DEEPEST) => Ok(documents),
        Err(error) if !error.to_string().starts_with("recursion limit") => {
            Err(format!("it is not valid JSON: {error}"))
        }
        _ => Err(too_deep()),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn too_deep() -> String {
    format!("it is nested more than {DEEPEST} levels deep")
}

fn yaml(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        // The file's size is limited already, so only what aliases add needs limits here.
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: text.len().saturating_add(MOST_REPLAYED).min(MOST_VALUES),
            max_total_scalar_bytes: text.len().saturating_mul(2).saturating_add(16 << 20),
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPLAYED },
        // As kubectl does; charts often print a label twice.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // `fleetnode.dev/forecast: off` is a word.
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let cause = error.to_string();
        let has = |words: &str| cause.to_lowercase().contains(words);
        if has("depth") || has("recursion limit") {
            too_deep()
        } else if has("budget") || has("alias replay") {
            "its YAML has too many values once aliases expand; write them out, or split the file"
                .to_owned()
        } else if text.contains("{{") {
            format!("it is not valid YAML: {cause}; if it is a template, render it first")
        } else {
            format!("it is not valid YAML: {cause}")
        }
    })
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
