//! The FleetScaler.
