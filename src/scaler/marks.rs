//! Puts overflow marks on a replica, with a note by which they come off without their FleetScaler.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::fleets::fleet_scaler::resource::Overflow;

const NOTE: &str = "fleetnode.dev/overflow-marks";

/// Under `labels` and `annotations`, each mark's value and the one that it replaced.
type Note = BTreeMap<String, BTreeMap<String, (String, Option<String>)>>;

fn value<'a>(replica: &'a ObjectMeta, map: &str, key: &str) -> Option<&'a String> {
    if map == "labels" { &replica.labels } else { &replica.annotations }.as_ref()?.get(key)
}

fn note(replica: &ObjectMeta) -> Option<Note> {
    serde_json::from_str(value(replica, "annotations", NOTE)?).ok()
}

fn each(marks: &Overflow) -> impl Iterator<Item = (&'static str, &String, &String)> {
    let maps = [("labels", &marks.labels), ("annotations", &marks.annotations)].into_iter();
    maps.flat_map(|(map, marks)| marks.iter().flatten().map(move |(key, mark)| (map, key, mark)))
}

pub(super) fn are_noted(replica: &ObjectMeta) -> bool {
    note(replica).is_some()
}

/// The change of `metadata` that marks a replica.
pub(super) fn put_on(replica: &ObjectMeta, marks: &Overflow) -> Value {
    let (mut change, mut note) = (json!({}), note(replica).unwrap_or_default());
    for (map, key, mark) in each(marks).filter(|it| value(replica, it.0, it.1) != Some(it.2)) {
        let (noted, now) = (note.entry(map.to_owned()).or_default(), value(replica, map, key));
        let earlier = noted.remove(key).filter(|(earlier, _)| Some(earlier) == now);
        noted.insert(key.clone(), (mark.clone(), earlier.map_or(now.cloned(), |(_, own)| own)));
        change[map][key] = json!(mark);
    }
    change["annotations"][NOTE] = json!(json!(note).to_string());
    change
}

/// The change of `metadata` that gives a replica its own values back, but for those that someone
/// has changed since. One that an earlier fleetnode marked has no note, so `marks` must tell.
pub(super) fn take_off(replica: &ObjectMeta, marks: Option<&Overflow>) -> Value {
    let mut change = json!({});
    let Some(note) = note(replica) else {
        let unnoted = marks.filter(|marks| marks.is_in(replica)).into_iter().flat_map(each);
        unnoted.for_each(|(map, key, _)| change[map][key] = Value::Null);
        return change;
    };
    for map in ["labels", "annotations"] {
        for (key, (mark, own)) in note.get(map).into_iter().flatten() {
            if value(replica, map, key) == Some(mark) {
                change[map][key] = json!(own);
            }
        }
    }
    change["annotations"][NOTE] = Value::Null;
    change
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: serde::de::DeserializeOwned>(value: &Value) -> T {
        serde_json::from_value(value.clone()).unwrap()
    }

    #[test]
    fn the_marks_of_every_generation_come_off_and_own_values_come_back() {
        let mut meta = json!({"labels": {"state": "busy", "same": "a"}, "annotations": {}});
        for marks in [
            json!({"labels": {"state": "draining", "same": "a"}, "annotations": {"why": "excess"}}),
            json!({"labels": {"state": "leaving", "leave": "yes", "edited": "mark"}}),
        ] {
            let change = put_on(&read(&meta), &read(&marks));
            json_patch::merge(&mut meta, &change);
            assert!(read::<Overflow>(&marks).is_in(&read(&meta)));
        }
        meta["labels"]["edited"] = json!("theirs");
        let change = take_off(&read(&meta), None);
        json_patch::merge(&mut meta, &change);
        let labels = json!({"state": "busy", "same": "a", "edited": "theirs"});
        assert_eq!(meta, json!({"labels": labels, "annotations": {}}));
    }

    #[test]
    fn marks_without_a_note_come_off_by_the_spec() {
        let marked = json!({"labels": {"leave": "yes"}});
        let change = take_off(&read(&marked), Some(&read(&marked)));
        assert_eq!(change, json!({"labels": {"leave": null}}));
    }
}
