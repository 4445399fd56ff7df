//! Replays a demand trace.
