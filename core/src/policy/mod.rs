//! Replica policies, with the arithmetic of Agones' FleetAutoscaler.
