//! A cell that can be read in two ways, of which its whole column picks one.

/// Its value under each of two conventions. At least one exists.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Readings<C>([(C, Option<f64>); 2]);

impl<C: Copy + PartialEq> Readings<C> {
    pub(super) fn new(conventions: [C; 2], read: impl Fn(C) -> Option<f64>) -> Option<Self> {
        let readings = conventions.map(|convention| (convention, read(convention)));
        readings.iter().any(|(_, value)| value.is_some()).then_some(Self(readings))
    }

    pub(super) fn with(self, convention: C) -> Option<f64> {
        self.0.into_iter().find(|(each, _)| *each == convention)?.1
    }

    /// The convention, if only one can be meant.
    pub(super) fn proves(self) -> Option<C> {
        match self.0 {
            [(only, _), (_, None)] | [(_, None), (only, _)] => Some(only),
            _ => None,
        }
    }

    pub(super) fn is_ambiguous(self) -> bool {
        matches!(self.0, [(_, Some(one)), (_, Some(other))] if one != other)
    }
}
