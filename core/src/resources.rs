//! Amounts of CPU, memory and other resources as integers, and Kubernetes quantities.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What a pod asks for or a node offers. Arithmetic saturates.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Resources {
    /// Millicores.
    pub cpu: i64,
    /// Bytes.
    pub memory: i64,
    /// Pod slots: a node's pod limit, or 1 for a pod.
    pub pods: i64,
    /// Everything else in whole units, sorted by name, with no zeros.
    other: Vec<(Arc<str>, i64)>,
}

impl Resources {
    /// Millicores, bytes and pod slots, and nothing else.
    pub fn new(cpu: i64, memory: i64, pods: i64) -> Self {
        Self { cpu, memory, pods, other: Vec::new() }
    }

    /// The amount of the resource with this Kubernetes name.
    pub fn get(&self, name: &str) -> i64 {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            "pods" => self.pods,
            _ => self.others().find(|(key, _)| *key == name).map_or(0, |(_, amount)| amount),
        }
    }

    /// Sets a resource by its Kubernetes name: millicores for `cpu`, else whole units.
    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            "cpu" => self.cpu = amount,
            "memory" => self.memory = amount,
            "pods" => self.pods = amount,
            _ => match (self.other.binary_search_by(|(key, _)| (**key).cmp(name)), amount) {
                (Ok(at), 0) => drop(self.other.remove(at)),
                (Ok(at), _) => self.other[at].1 = amount,
                (Err(_), 0) => {}
                (Err(at), _) => self.other.insert(at, (name.into(), amount)),
            },
        }
    }

    /// Sets a resource from a Kubernetes quantity such as `1100m` or `16Gi`.
    pub fn set_quantity(&mut self, name: &str, quantity: &str) -> Result<(), QuantityError> {
        let amount = if name == "cpu" { parse_millis(quantity) } else { parse_units(quantity) }?;
        self.set(name, amount);
        Ok(())
    }

    /// The resources other than CPU, memory and pods, by name.
    pub fn others(&self) -> impl Iterator<Item = (&str, i64)> {
        self.other.iter().map(|(name, amount)| (&**name, *amount))
    }

    /// Adds `more`.
    pub fn add(&mut self, more: &Self) {
        self.combine(more, i64::saturating_add);
    }

    /// Takes away `less`, stopping at zero.
    pub fn subtract(&mut self, less: &Self) {
        self.combine(less, |have, take| have.saturating_sub(take).max(0));
    }

    /// Raises each resource to at least that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    fn combine(&mut self, with: &Self, op: impl Fn(i64, i64) -> i64) {
        self.cpu = op(self.cpu, with.cpu);
        self.memory = op(self.memory, with.memory);
        self.pods = op(self.pods, with.pods);
        for (name, amount) in with.others() {
            self.set(name, op(self.get(name), amount));
        }
    }
}

/// Text that is not a Kubernetes quantity of zero or more.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity of zero or more; write it like 2, 500m or 4Gi")]
pub struct QuantityError(String);

/// Reads a quantity in thousandths, rounded up and capped as Kubernetes does.
pub fn parse_millis(text: &str) -> Result<i64, QuantityError> {
    parse_scaled(text.trim(), 3).ok_or_else(|| QuantityError(text.to_owned()))
}

/// Reads a quantity in whole units, rounded up and capped as Kubernetes does.
pub fn parse_units(text: &str) -> Result<i64, QuantityError> {
    parse_scaled(text.trim(), 0).ok_or_else(|| QuantityError(text.to_owned()))
}

/// Significant digits that are kept, so that the largest binary suffix still fits in 128 bits.
const DIGITS: usize = 20;

fn parse_scaled(text: &str, scale: i64) -> Option<i64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let (twos, tens) = suffix_powers(suffix)?;

    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches('0');
    if digits.is_empty() {
        return Some(0);
    }
    let (kept, dropped) = digits.split_at(digits.len().min(DIGITS));
    let round_up = u128::from(dropped.bytes().any(|digit| digit != b'0'));
    let value = (kept.parse::<u128>().ok()? + round_up) << twos;
    let tens = i64::from(tens) + scale + dropped.len() as i64 - fraction.len() as i64;
    let power = u32::try_from(tens.unsigned_abs()).ok().and_then(|tens| 10u128.checked_pow(tens));
    let value = match (tens >= 0, power) {
        (true, Some(power)) => value.saturating_mul(power),
        (true, None) => u128::MAX,
        (false, Some(power)) => value.div_ceil(power),
        (false, None) => 1,
    };
    Some(i64::try_from(value).unwrap_or(i64::MAX))
}

/// The powers of two and of ten that a suffix stands for.
fn suffix_powers(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(at) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * at as u32, 0));
    }
    if let Some(at) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((0, 3 * at as i32 - 9));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_quantities_exactly() {
        for (text, millis) in [("1100m", 1100), ("1.1", 1100), (".5", 500), ("100u", 1), ("0", 0)] {
            assert_eq!(parse_millis(text), Ok(millis), "{text}");
        }
        for (text, units) in [
            ("16Gi", 16 << 30),
            ("1.5Ki", 1536),
            ("100G", 100_000_000_000),
            ("129e6", 129_000_000),
            ("1E", 1_000_000_000_000_000_000),
            ("1500m", 2),
            ("1e-400", 1),
            ("1e400", i64::MAX),
            ("999999999999999999999999Ei", i64::MAX),
            ("1.00000000000000000000000001", 2),
        ] {
            assert_eq!(parse_units(text), Ok(units), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_quantity() {
        for text in ["", "Gi", ".", "1.2.3", "-1", "4GB", "4 Gi", "1e", "1K", "１"] {
            assert!(parse_units(text).is_err(), "{text}");
        }
    }

    #[test]
    fn equal_amounts_compare_equal_however_they_were_reached() {
        let mut gpu = Resources::new(1000, 0, 1);
        gpu.set("nvidia.com/gpu", 1);
        let mut total = Resources::new(500, 8, 1);
        total.add(&gpu);
        assert_eq!((total.cpu, total.get("nvidia.com/gpu")), (1500, 1));
        total.subtract(&gpu);
        assert_eq!(total, Resources::new(500, 8, 1));
    }
}
