//! The servers and processes that tests run.
