//! A YAML or JSON value that remembers its size, and keys that were given twice.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub(super) struct Parsed {
    pub(super) value: Value,
    /// Its keys and values, itself included.
    pub(super) size: usize,
    /// The repeated keys of the first mapping in which a repeat changes a value.
    pub(super) repeated: Option<String>,
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

fn scalar<E>(value: impl Into<Value>) -> Result<Parsed, E> {
    Ok(Parsed { value: value.into(), size: 1, repeated: None })
}

impl<'de> Visitor<'de> for Any {
    type Value = Parsed;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<Parsed, E> {
        scalar(())
    }

    fn visit_none<E: Error>(self) -> Result<Parsed, E> {
        scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Parsed, E> {
        scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Parsed, E> {
        scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Parsed, E> {
        scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Parsed, E> {
        scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Parsed, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Parsed, A::Error> {
        let (mut values, mut size, mut repeated) = (Vec::new(), 1, None);
        while let Some(item) = items.next_element::<Parsed>()? {
            size += item.size;
            repeated = repeated.or(item.repeated);
            values.push(item.value);
        }
        Ok(Parsed { value: values.into(), size, repeated })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Parsed, A::Error> {
        let (mut fields, mut size, mut within) = (Map::new(), 1, None);
        let (mut twice, mut differs) = (Vec::new(), false);
        while let Some((key, field)) = entries.next_entry::<String, Parsed>()? {
            size += 1 + field.size;
            // Charts often print a label twice, and Helm takes the last.
            let lenient = ["labels", "matchLabels", "annotations"].contains(&&*key);
            within = within.or(field.repeated.filter(|_| !lenient));
            if let Some(earlier) = fields.get(&key) {
                differs |= *earlier != field.value;
                if twice.len() < 5 && !twice.contains(&key) {
                    twice.push(key.clone());
                }
            }
            fields.insert(key, field.value);
        }
        let repeated = differs.then(|| twice.join(", ")).or(within);
        Ok(Parsed { value: fields.into(), size, repeated })
    }
}
