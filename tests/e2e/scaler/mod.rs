//! The FleetScaler controller.

mod admission;
mod agones;
mod hpa;
mod remote;
mod scale_down;
mod stage;
mod stub;
