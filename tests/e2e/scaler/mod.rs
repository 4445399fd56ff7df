//! The FleetScaler controller.

mod admission;
mod agones;
mod allocated;
mod holds;
mod hpa;
mod leader;
mod remote;
mod scale_down;
mod stage;
mod stub;
