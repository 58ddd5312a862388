//! Refit's node agent: makes a host match its NodeConfig.
//!
//! A section compares the [`host::Host`] with the configuration and lists changes, altering nothing. The
//! [`engine`] carries them out, and records in a journal on the host what each one still needs, so it can be
//! killed anywhere. [`run`] drives the engine from a cluster, and [`apply`] from files.

pub mod apply;
mod change;
pub mod command;
mod cri;
pub mod engine;
mod guard;
pub mod host;
pub mod install;
mod journal;
mod launch;
mod ledger;
mod leftovers;
mod problem;
pub mod run;
mod sections;
mod shell;
mod static_pod;
mod survey;
mod systemd;
pub mod template;
mod trial;
pub mod upgrade;

fn digest(content: impl AsRef<[u8]>) -> String {
    let whole = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, content.as_ref());
    whole.as_ref()[..10]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Each item on a line of its own.
fn lines<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}
