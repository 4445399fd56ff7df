//! Reading JSON so that an error names its field.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Deref;

use fleetnode_core::resources::{QuantityError, parse_millis, parse_units};
use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Reads an object. As in Kubernetes, a field that is null is a field that is absent.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    parse_value("", parse_without_nulls(json)?)
}

/// Reads the part of an object that is at `field`.
pub(crate) fn parse_part<T: DeserializeOwned>(field: &str, part: &Value) -> Result<T, String> {
    parse_value(field, part.clone())
}

/// As [`parse_part`], for a part that is not needed afterwards.
pub(crate) fn parse_value<T: DeserializeOwned>(field: &str, mut part: Value) -> Result<T, String> {
    tidy(&mut part);
    serde_path_to_error::deserialize(part).map_err(|error| explain(field, &error))
}

/// Reads in one pass, for the kinds that run to 150,000 objects. No field of `T` may be null but
/// an `Option` or a `Value`.
pub(crate) fn parse_without_nulls<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let mut text = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut text).map_err(|error| explain("", &error))
}

fn explain(field: &str, error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    // The position is one in JSON that the user never saw.
    let position = format!(" at line {} column {}", error.inner().line(), error.inner().column());
    let (path, cause) = (error.path(), error.inner().to_string().replace(&position, ""));
    match (field, path.iter().next()) {
        ("", None) => cause,
        ("", Some(_)) => format!("{path}: {cause}"),
        (_, None) => format!("{field}: {cause}"),
        (_, Some(_)) => format!("{field}.{path}: {cause}"),
    }
}

/// Drops nulls, and makes integers of whole floats such as the `1e+06` that Helm writes.
pub(super) fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(tidy);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(tidy);
        }
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 1e15) {
                *value = Value::from(whole as i64);
            }
        }
        _ => {}
    }
}

/// A number of replicas.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Count(pub(crate) u32);

impl TryFrom<Value> for Count {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let count = value.as_u64().and_then(|count| count.try_into().ok()).map(Self);
        count.ok_or_else(|| format!("{value} is not a whole number of zero or more"))
    }
}

/// Text, or a number or boolean that was written without quotes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Text(pub(crate) String);

/// Labels, annotations and the like.
pub(crate) type TextMap = BTreeMap<String, Text>;

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a number")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Self, E> {
        Ok(Self(value.to_owned()))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self, E> {
        Ok(Self(value.to_string()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self, E> {
        Ok(Self(value.to_string()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self, E> {
        Ok(Self(value.to_string()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self, E> {
        Ok(Self(value.to_string()))
    }
}

/// A Kubernetes quantity, in both of the scales that resources use.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Text")]
pub(crate) struct Quantity {
    millis: i64,
    units: i64,
}

impl Quantity {
    pub(crate) fn from_millis(millis: i64) -> Self {
        Self { millis, units: (millis + 999) / 1000 }
    }

    /// The amount as `Resources` counts the resource of this name.
    pub(crate) fn of(self, resource: &str) -> i64 {
        if resource == "cpu" { self.millis } else { self.units }
    }
}

impl TryFrom<Text> for Quantity {
    type Error = QuantityError;

    fn try_from(text: Text) -> Result<Self, QuantityError> {
        Ok(Self { millis: parse_millis(&text)?, units: parse_units(&text)? })
    }
}

/// A number of pods, or a percentage of the replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Text")]
pub(crate) enum Share {
    Pods(u32),
    Percent(u32),
}

impl Share {
    /// The surge that Deployments, Fleets and Rollouts have by default.
    pub(crate) const DEFAULT_SURGE: Self = Self::Percent(25);

    /// How many that is of `replicas`, rounded up.
    pub(crate) fn of(self, replicas: u32) -> u32 {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => {
                let pods = (u64::from(replicas) * u64::from(percent)).div_ceil(100);
                u32::try_from(pods).unwrap_or(u32::MAX)
            }
        }
    }
}

impl TryFrom<Text> for Share {
    type Error = String;

    fn try_from(text: Text) -> Result<Self, String> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().map(Self::Percent),
            None => text.parse().map(Self::Pods),
        }
        .map_err(|_| format!("{:?} is neither a count like 2 nor a percentage like 25%", text.0))
    }
}

/// A hash of a value in which order, empty fields and the quoting of numbers play no part.
pub(crate) fn digest(value: &Value) -> u64 {
    match value {
        Value::Null | Value::Bool(false) => 0,
        Value::String(text) if text.is_empty() => 0,
        Value::String(text) => hash(text),
        Value::Number(_) | Value::Bool(true) => hash(value.to_string()),
        Value::Array(items) => digest_parts(items.iter().enumerate()),
        Value::Object(fields) => digest_parts(fields.iter()),
    }
}

fn digest_parts<'a>(parts: impl Iterator<Item = (impl Hash, &'a Value)>) -> u64 {
    let digests = parts.map(|(place, part)| (place, digest(part)));
    digests.filter(|(_, digest)| *digest != 0).map(hash).fold(0, u64::wrapping_add)
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// What was made of a block of an object. Two are equal if they were written alike.
#[derive(Debug, Clone)]
pub(crate) struct Compiled<T> {
    written: u64,
    value: T,
}

impl<T> Compiled<T> {
    pub(crate) fn new(written: &Value, value: T) -> Self {
        Self { written: digest(written), value }
    }
}

impl<T> Deref for Compiled<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> PartialEq for Compiled<T> {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}
