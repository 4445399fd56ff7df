//! The chart, policies, dashboard and alerts.
