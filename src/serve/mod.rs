//! What the service offers to others: gRPC, HTTP, metrics and events.
