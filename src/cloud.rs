//! Connects to the cloud: the one place that knows which provider is built in.
