//! What a datatype's packed bytes are: a sequence of predefined types that repeats without end.
//!
//! Repeating a type does not change its signature, so only a struct of unlike types adds a node.

use crate::basic::{Basic, Form};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) enum Signature {
    Uniform(Basic),
    Mixed(Arc<Mixed>),
}

/// One period of a signature.
#[derive(Debug)]
pub(crate) struct Mixed {
    /// Each with its number of whole periods.
    parts: Box<[(usize, Signature)]>,
    period: Period,
    depth: usize,
}

/// The length of one period, in three units.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Period {
    pub bytes: usize,
    pub elements: usize,
    pub external32: usize,
}

impl Signature {
    /// Stands for a type with no data.
    pub const EMPTY: Signature = Signature::Uniform(Basic::Byte);

    /// The signature of `parts` in turn, each given with its bytes.
    pub fn concatenate<'a>(parts: impl Iterator<Item = (usize, &'a Signature)>) -> Signature {
        let mut merged: Vec<(usize, Signature)> = Vec::new();
        let mut total = Period::default();
        for (bytes, part) in parts.filter(|(bytes, _)| *bytes > 0) {
            let period = part.period();
            let count = bytes / period.bytes;
            total.bytes += bytes;
            total.elements += count * period.elements;
            total.external32 += count * period.external32;
            match merged.last_mut() {
                Some((before, last)) if last.is(part) => *before += count,
                _ => merged.push((count, part.clone())),
            }
        }
        if merged.len() <= 1 {
            return merged.pop().map_or(Signature::EMPTY, |(_, only)| only);
        }
        let depth = 1 + merged.iter().map(|(_, part)| part.depth()).max().unwrap_or(0);
        Signature::Mixed(Arc::new(Mixed { parts: merged.into(), period: total, depth }))
    }

    fn is(&self, other: &Signature) -> bool {
        match (self, other) {
            (Signature::Uniform(a), Signature::Uniform(b)) => a == b,
            (Signature::Mixed(a), Signature::Mixed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    pub fn depth(&self) -> usize {
        if let Signature::Mixed(mixed) = self { mixed.depth } else { 0 }
    }

    pub fn period(&self) -> Period {
        match self {
            Signature::Uniform(basic) => Period {
                bytes: basic.size(),
                elements: if matches!(basic.form(), Form::Pair(..)) { 2 } else { 1 },
                external32: basic.external32_size(),
            },
            Signature::Mixed(mixed) => mixed.period,
        }
    }

    /// Measures the first `amount` of unit `from` in unit `to`. `None` if that ends inside an
    /// element or overflows.
    pub fn convert(
        &self,
        amount: usize,
        from: fn(Period) -> usize,
        to: fn(Period) -> usize,
    ) -> Option<usize> {
        let period = self.period();
        let mut total = (amount / from(period)).checked_mul(to(period))?;
        let mut rest = amount % from(period);
        if rest == 0 {
            return Some(total);
        }
        match self {
            Signature::Uniform(basic) => {
                let Form::Pair(value, _) = basic.form() else { return None };
                let value = Signature::Uniform(value).period();
                total.checked_add((rest == from(value)).then(|| to(value))?)
            }
            Signature::Mixed(mixed) => {
                for (count, part) in &mixed.parts {
                    let taken = rest.min(count * from(part.period()));
                    total = total.checked_add(part.convert(taken, from, to)?)?;
                    rest -= taken;
                    if rest == 0 {
                        break;
                    }
                }
                Some(total)
            }
        }
    }

    /// Calls `each(basic, count)` along `periods` periods, with pairs taken apart.
    pub fn for_each(&self, periods: usize, each: &mut impl FnMut(Basic, usize)) {
        match self {
            Signature::Uniform(basic) => match basic.form() {
                Form::Pair(value, index) => (0..periods).for_each(|_| {
                    each(value, 1);
                    each(index, 1);
                }),
                _ => each(*basic, periods),
            },
            Signature::Mixed(mixed) => {
                for _ in 0..periods {
                    mixed.parts.iter().for_each(|(count, part)| part.for_each(*count, each));
                }
            }
        }
    }
}
