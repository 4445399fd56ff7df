//! A registry of AWS Auto Scaling groups.
