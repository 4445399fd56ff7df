//! Stories from objects to demand.
