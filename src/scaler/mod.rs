//! The FleetScaler controller.
