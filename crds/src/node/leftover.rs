//! What items have left on a node.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that an item put on the node, that is still there, and that no item asks for any more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Leftover {
    /// The setting, such as `users[ops].sshkeys` or `files[/etc/sudoers.d/ops]`.
    pub setting: String,
    /// Whether it lets someone in, or has the node trust someone.
    #[serde(default)]
    pub access: bool,
}
