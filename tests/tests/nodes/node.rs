//! A guest with the agent in it.

use std::{
    ops::{Deref, DerefMut},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use refit_tests::qemu::{Guest, Image};
use serde_json::{Value, json};

pub const LIMIT: Duration = Duration::from_secs(600);
pub const APPLY: &str = "refit-agent apply -f /root/item.json";
/// The static pod's process.
pub const SLEEPER: &str = "pgrep -fx 'busybox sleep 999999999'";

/// What changes if a file is rewritten, a service or container restarted, or the guest rebooted.
const FINGERPRINT: &str = "
    find /etc /boot /home /opt /srv /usr/local /var/lib/dpkg/status /var/lib/kubelet/*.* ! -type d -printf '%p %C@\n'
    systemctl show -p Id -p InvocationID containerd kubelet chrony ntpsec sample
    pgrep -l 'busybox|etcd|kube' || true
    cat /proc/sys/kernel/random/boot_id";

pub struct Node(Guest);

impl Node {
    pub fn start(image: Image) -> Result<Self> {
        let guest = Guest::start(image)?;
        guest.install_agent()?;
        if matches!(image, Image::ControlPlane | Image::ImageBuilder) {
            guest.wait_for("curl -fsk https://127.0.0.1:6443/readyz", LIMIT)?;
        }
        Ok(Self(guest))
    }

    /// Writes the item that [`APPLY`] reads.
    pub fn stage(&self, sections: Value) -> Result<()> {
        self.write("/root/item.json", item(sections).to_string())
    }

    /// Applies the sections, and then shows that applying them again changes nothing.
    pub fn apply(&self, sections: Value) -> Result<()> {
        self.stage(sections)?;
        self.run(APPLY)?;
        assert!(self.changes_nothing(APPLY)?.ends_with("Nothing to change."));
        Ok(())
    }

    /// Applies sections that must fail, and returns all that the agent said.
    pub fn refuse(&self, sections: Value) -> Result<String> {
        self.stage(sections)?;
        let output = self.attempt(&format!("{APPLY} 2>&1"))?;
        let said = String::from_utf8(output.stdout)?;
        ensure!(
            output.status.code() == Some(1),
            "the agent ended with {}:\n{said}",
            output.status
        );
        Ok(said)
    }

    pub fn changes_nothing(&self, script: &str) -> Result<String> {
        let before = self.run(FINGERPRINT)?;
        let said = self.run(script)?;
        let after = self.run(FINGERPRINT)?;
        let only_in = |one: &str, other: &str| -> Vec<String> {
            one.lines()
                .filter(|line| !other.lines().any(|same| same == *line))
                .map(Into::into)
                .collect()
        };
        let (gone, new) = (only_in(&before, &after), only_in(&after, &before));
        ensure!(
            gone.is_empty() && new.is_empty(),
            "`{script}` changed {gone:#?} to {new:#?} and said:\n{said}"
        );
        Ok(said)
    }

    /// How many times systemd has started the unit since the guest booted.
    pub fn starts(&self, unit: &str) -> Result<usize> {
        Ok(self
            .run(&format!(
                "journalctl -b -q -o cat UNIT={unit}.service JOB_TYPE=start JOB_RESULT=done"
            ))?
            .lines()
            .count())
    }

    /// What the worker's kubelet runs with.
    pub fn kubelet_config(&self) -> Result<Value> {
        let configz: Value =
            serde_json::from_str(&self.run("curl -fsSk https://127.0.0.1:10250/configz")?)?;
        Ok(configz["kubeletconfig"].clone())
    }
}

pub fn item(mut sections: Value) -> Value {
    sections["nodeconfigselector"] = json!({});
    json!({
        "apiVersion": "node.shturval.tech/v1beta2",
        "kind": "NodeConfigItem",
        "metadata": {"name": "test"},
        "spec": sections,
    })
}

/// Runs a test in a guest of its own, and shows the end of the guest's journal if the test fails.
pub fn in_guest(image: Image, test: impl FnOnce(&mut Node) -> Result<()>) {
    let mut node = Node::start(image).unwrap();
    let start = Instant::now();
    test(&mut node).unwrap();
    eprintln!(
        "{} took {:.0?}",
        std::thread::current().name().unwrap_or_default(),
        start.elapsed()
    );
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The guest's last words:\n{}", self.last_words());
        }
    }
}

impl Deref for Node {
    type Target = Guest;

    fn deref(&self) -> &Guest {
        &self.0
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Guest {
        &mut self.0
    }
}
