//! The AWS provider and the commands that need only it.
