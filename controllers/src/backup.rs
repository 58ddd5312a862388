//! Streams a snapshot from a cluster's etcd into a store, encrypted, and brings one back.
//!
//! An error here is a cause for a person to read. None has a login, a key or a part of a snapshot.

mod etcd;
mod grpc;
mod keys;
mod store;
mod transfer;

pub use etcd::{Etcd, Members};
pub use keys::Keys;
pub use store::Store;
pub use transfer::{Order, fetch, take};
