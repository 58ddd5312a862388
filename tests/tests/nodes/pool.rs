//! The hosts driver against the guest's real sshd.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use refit_crds::source::{Binaries, Checksums, Program};
use refit_providers::{
    Bootstrap, Deletion, Driver, ErrorKind, Owner, VmRequest, VmState, connect, retry::poll,
};
use refit_tests::qemu::Image;
use serde_json::json;

use crate::node::Node;

const LIMIT: Duration = Duration::from_secs(300);
const DATA: &str = r#"## template: jinja
#cloud-config
bootcmd:
  - echo booted >>/root/boots
write_files:
  - {path: "/etc/kubernetes/it's $(here)", permissions: "0640", content: "{{ v1.local_hostname }}"}
runcmd:
  - echo ran >>/root/runs
"#;

fn driver(node: &Node, host_key: &str) -> Result<Arc<dyn Driver>> {
    let (port, key) = node.ssh_login()?;
    let host = json!({"name": "one", "address": "127.0.0.1", "port": port, "hostKey": host_key});
    let config = serde_json::from_value(json!({"hosts": [host], "rebootOnRelease": false}))?;
    Ok(connect(
        "hosts",
        &config,
        &[("ssh-privatekey", key)].into_iter().collect(),
    )?)
}

#[tokio::test]
async fn a_host_is_claimed_once_bootstrapped_and_released_and_refused_with_another_key()
-> Result<()> {
    let node = Node::start(Image::Booted)?;
    let stranger = driver(
        &node,
        &node.run("ssh-keygen -q -t ed25519 -N '' -f /tmp/other; cat /tmp/other.pub")?,
    )?;
    let refusal = stranger.templates().await.unwrap_err();
    assert!(
        refusal.kind == ErrorKind::LoginFailed && refusal.message.contains("host key has changed"),
        "{refusal}"
    );
    node.run("test ! -e /var/lib/refit-host")?;

    let driver = driver(&node, &node.run("cat /etc/ssh/ssh_host_ed25519_key.pub")?)?;
    let [kubeadm, kubelet, kubectl] =
        Program::ALL.map(|it| node.run(&format!("sha256sum /usr/bin/{it} | cut -c -64")));
    let sha256 = Checksums {
        kubeadm: kubeadm?,
        kubelet: kubelet?,
        kubectl: kubectl?,
    };
    let version = node.run("kubeadm version -o short")?.parse().ok();
    let [a, b] = ["a", "b"].map(|name| {
        let owner = Owner {
            placement: Some("one".into()),
            ..Owner::new("default", "prod", name)
        };
        let source = Some(
            Binaries {
                location: "/usr/bin".into(),
                sha256: sha256.clone(),
            }
            .into(),
        );
        VmRequest {
            kube_version: Option::clone(&version),
            source,
            ..VmRequest::new(owner, "", Bootstrap::cloud_config(DATA))
        }
    });
    let (winner, loser) = match tokio::join!(driver.create(&a), driver.create(&b)) {
        (Ok(_), Err(lost)) if lost.kind == ErrorKind::Throttled => (a, b),
        (Err(lost), Ok(_)) if lost.kind == ErrorKind::Throttled => (b, a),
        both => panic!("{both:?}"),
    };
    let running =
        || async { Ok((driver.create(&winner).await?.state == VmState::Running).then_some(())) };
    poll("the bootstrap data", LIMIT, running).await?;
    assert_eq!(driver.delete(&loser.owner).await?, Deletion::Gone);
    let name = &winner.owner.name;
    assert_eq!(
        node.run("uname -n; cat /root/runs /etc/kubernetes/it*here*")?,
        format!("{name}\nran\n{name}")
    );

    node.run("systemctl daemon-reload; systemctl start refit-host-boot; systemctl list-dependencies multi-user.target | grep refit-host-boot")?;
    assert_eq!(node.run("cat /root/boots")?, "booted\nbooted");

    // As after a power cut in the middle of `kubeadm init`.
    node.run("rm /var/lib/refit-host/claim/result; touch /etc/kubernetes/kubelet.conf")?;
    let ended = || async {
        Ok(Some(driver.create(&winner).await?.state).filter(|it| *it != VmState::Creating))
    };
    assert_eq!(poll("the verdict", LIMIT, ended).await?, VmState::Failed);

    node.run("m=/var/lib/kubelet/pods/busy; mkdir -p $m; mount -t tmpfs none $m; systemd-run -u holder --working-directory=$m sleep 1h")?;
    let refused = || async { Ok(driver.delete(&winner.owner).await.err()) };
    let refusal = poll("the reset to fail", LIMIT, refused).await?;
    assert!(
        refusal.message.contains("busy") && !refusal.message.contains("--v=5"),
        "{refusal}"
    );
    node.run("systemctl stop holder")?;

    poll("the release", LIMIT, || async {
        Ok((driver.delete(&winner.owner).await == Ok(Deletion::Gone)).then_some(()))
    })
    .await?;
    assert_eq!(
        node.run("uname -n; ls /etc/kubernetes/it* /etc/systemd/system/refit-host-boot* 2>/dev/null || true")?,
        "guest"
    );
    assert_eq!(driver.capacity().await?.vms, Some(1));
    Ok(())
}
