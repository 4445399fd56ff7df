//! The forecast and `simulate`.
