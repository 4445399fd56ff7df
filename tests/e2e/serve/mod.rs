//! gRPC, TLS, HTTP and leader election.
