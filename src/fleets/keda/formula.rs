//! The least that a `scalingModifiers` formula can come to when only some triggers are known.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// This also bounds how deep the reading goes.
const MOST_TOKENS: usize = 200;
/// The comparisons whose sides are tried apart, each of which costs three more readings.
const MOST_CUTS: usize = 4;
/// Stands for no upper bound; with infinity, zero times it would be no number.
const HUGE: f64 = 1e30;

/// Arithmetic, comparisons, logic, `?:`, `??` and the functions on numbers of KEDA's language.
#[derive(Debug, PartialEq)]
pub(super) struct Formula {
    tokens: Vec<String>,
    target: f64,
    activation: f64,
}

/// The least and the most of a value. False is 0 and true is 1.
type Range = (f64, f64);

impl Formula {
    /// From `scalingModifiers`. With `metricType: Value` the count depends on the count before.
    pub(super) fn read(modifiers: &Value) -> Option<Self> {
        static TOKEN: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"[A-Za-z0-9_.]+|[<>=!]=|&&|\|\||\?\?|\S").ok());
        let number = |field: &str, default| match &modifiers[field] {
            Value::Null => Some(default),
            written => written.as_f64().or_else(|| written.as_str()?.parse().ok()),
        };
        let tokens =
            TOKEN.as_ref()?.find_iter(modifiers["formula"].as_str()?).take(MOST_TOKENS + 1);
        let tokens: Vec<_> = tokens.map(|token| token.as_str().to_owned()).collect();
        let (target, activation) = (number("target", 1.0)?, number("activationTarget", 0.0)?);
        let finite = target.is_finite() && activation.is_finite() && target > 0.0;
        (finite && tokens.len() <= MOST_TOKENS && modifiers["metricType"] != "Value")
            .then_some(Self { tokens, target, activation })
    }

    /// The fewest replicas. A trigger that is not `known` may be anything from zero up.
    pub(super) fn least(&self, known: impl Fn(&str) -> Option<u32>) -> u32 {
        let whole = |name: &str| known(name).map_or((0.0, HUGE), |it| (it.into(), it.into()));
        let mut least = self.lowest(whole);
        // In `q > c ? q : c`, each branch is taken only where it is the larger.
        for triple in
            self.tokens.windows(3).filter(|it| it[1].starts_with(['<', '>'])).take(MOST_CUTS)
        {
            for (name, other) in [(&triple[0], &triple[2]), (&triple[2], &triple[0])] {
                let (None, Some(cut @ 1..)) = (known(name), known(other)) else { continue };
                let cut = f64::from(cut);
                let parts = [(0.0, cut.next_down()), (cut, cut), (cut.next_up(), HUGE)];
                let each =
                    parts.map(|part| self.lowest(|it| if it == name { part } else { whole(it) }));
                least = least.max(each.into_iter().fold(HUGE, f64::min));
            }
        }
        if least > self.activation.max(0.0) { (least / self.target).ceil() as u32 } else { 0 }
    }

    /// Its least value while each trigger is within its range; 0 if it cannot be read.
    fn lowest(&self, range: impl Fn(&str) -> Range) -> f64 {
        let tokens = self.tokens.iter().map(String::as_str).peekable();
        let mut reader = Reader { tokens, range };
        reader.choice().filter(|_| reader.tokens.next().is_none()).map_or(0.0, |value| value.0)
    }
}

struct Reader<I: Iterator, K> {
    tokens: Peekable<I>,
    range: K,
}

impl<'t, I: Iterator<Item = &'t str>, K: Fn(&str) -> Range> Reader<I, K> {
    fn take(&mut self, token: &str) -> bool {
        self.tokens.next_if(|next| *next == token).is_some()
    }

    fn choice(&mut self) -> Option<Range> {
        let condition = self.operation(0)?;
        if !self.take("?") {
            return Some(condition);
        }
        let yes = self.choice().filter(|_| self.take(":"))?;
        let no = self.choice()?;
        Some(match (condition.0 > 0.0, condition.1 > 0.0) {
            (true, _) => yes,
            (false, false) => no,
            (false, true) => (yes.0.min(no.0), yes.1.max(no.1)),
        })
    }

    fn operation(&mut self, level: usize) -> Option<Range> {
        const LEVELS: [&[&str]; 6] = [
            &["||", "or"],
            &["&&", "and"],
            &["<", "<=", ">", ">=", "==", "!="],
            &["+", "-"],
            &["*", "/"],
            &["??"],
        ];
        let Some(signs) = LEVELS.get(level) else { return self.operand() };
        let mut left = self.operation(level + 1)?;
        while let Some(sign) = self.tokens.next_if(|next| signs.iter().any(|it| it == next)) {
            let right = self.operation(level + 1)?;
            if sign == "/" && right.0 <= 0.0 && right.1 >= 0.0 {
                return None;
            }
            if matches!(sign, "==" | "!=") {
                let surely = f64::from(left == right && left.0 == left.1);
                let maybe = f64::from(left.0 <= right.1 && right.0 <= left.1);
                left = if sign == "==" { (surely, maybe) } else { (1.0 - maybe, 1.0 - surely) };
                continue;
            }
            left = at_the_corners(left, right, |a, b| match sign {
                "||" | "or" => a.max(b),
                "&&" | "and" => a.min(b),
                // Only a trigger that fails has no value, and a cron trigger does not fail.
                "??" => a,
                "+" => a + b,
                "-" => a - b,
                "*" => a * b,
                "/" => a / b,
                "<" => f64::from(a < b),
                "<=" => f64::from(a <= b),
                ">" => f64::from(a > b),
                _ => f64::from(a >= b),
            });
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Range> {
        let word = self.tokens.next()?;
        if word == "(" {
            return self.choice().filter(|_| self.take(")"));
        }
        if word.starts_with(|first: char| first.is_ascii_digit()) {
            return word.parse().ok().map(|number| (number, number));
        }
        if !word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
            return None;
        }
        if !self.take("(") {
            return Some((self.range)(word));
        }
        let list = self.take("[");
        let (mut value, mut count) = (self.choice()?, 1.0);
        while self.take(",") {
            let join: fn(f64, f64) -> f64 = match word {
                "min" => f64::min,
                "max" => f64::max,
                "sum" | "mean" => |a, b| a + b,
                _ => return None,
            };
            (value, count) = (at_the_corners(value, self.choice()?, join), count + 1.0);
        }
        match word {
            _ if (list && !self.take("]")) || !self.take(")") => None,
            "min" | "max" | "sum" | "float" => Some(value),
            "mean" => Some((value.0 / count, value.1 / count)),
            "abs" => Some((value.0.max(-value.1).max(0.0), value.1.max(-value.0))),
            "round" => Some((value.0.round(), value.1.round())),
            "int" => Some((value.0.trunc(), value.1.trunc())),
            "ceil" => Some((value.0.ceil(), value.1.ceil())),
            "floor" => Some((value.0.floor(), value.1.floor())),
            _ => None,
        }
    }
}

/// Each operation here is at its least and its most where both operands are at an end.
fn at_the_corners(a: Range, b: Range, operation: impl Fn(f64, f64) -> f64) -> Range {
    let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(a, b)| operation(a, b));
    corners.into_iter().fold((HUGE, -HUGE), |(least, most), it| (least.min(it), most.max(it)))
}
