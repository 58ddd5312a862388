//! Where templates come from, and when they go: finding, importing, building and retiring.

pub mod build;
pub mod find;
pub mod life;
pub mod needs;
pub mod release;
#[cfg(test)]
mod tests;
