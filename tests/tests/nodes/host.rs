//! users, files, systemdunits, kernelmodules, sysctl, swap and certificates.

use anyhow::Result;
use refit_tests::{qemu::Image, rig::Authority};
use serde_json::json;

use crate::{
    node::{APPLY, LIMIT, Node, in_guest},
    servers::{self, Https},
};

/// These sections do not get in each other's way, so one guest serves them all.
#[test]
fn sections_that_disrupt_nothing_take_effect() {
    in_guest(Image::Worker, |node| {
        users_files_and_units_are_created_and_their_drift_is_repaired(node)?;
        certificates_are_trusted_from_a_url_or_from_text_until_removed(node)?;
        modules_sysctls_and_swap_take_effect_at_once(node)
    });
}

fn users_files_and_units_are_created_and_their_drift_is_repaired(node: &Node) -> Result<()> {
    let key = node.run("ssh-keygen -q -t ed25519 -N '' -f /root/key; cat /root/key.pub")?;
    let odd = "/srv/app/it's \"$(touch odd)\" *";
    let sections = json!({
        "users": [
            {"username": "app", "group": "apps", "shell": "/bin/bash", "homedir": "/home/elsewhere", "sshkeys": [key]},
            {"username": "etcd", "group": "etcd", "shell": "/sbin/nologin", "homedir": ""},
        ],
        "files": [
            {"path": "/srv/app", "type": "directory", "mode": "2750", "owner": "app", "group": "apps"},
            {"path": odd, "mode": "0640", "owner": "app", "group": "apps", "content": "$HOME\n`id`\n"},
            {
                "path": "/etc/systemd/system/sample.service",
                "content": "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n",
            },
        ],
        "systemdunits": [{"name": "sample", "active": true, "enabled": true}],
    });
    node.stage(sections.clone())?;
    let diff = node.changes_nothing(&format!("{APPLY} --dry-run"))?;
    assert!(diff.contains("+ExecStart=sleep infinity"), "{diff}");

    let files = "stat -c '%a %U %G %n' /srv/app /srv/app/*; cat /srv/app/*";
    let expected = format!("2750 app apps /srv/app\n640 app apps {odd}\n$HOME\n`id`");
    let unit = "systemctl show -p ActiveState -p UnitFileState --value sample";
    node.apply(sections.clone())?;
    let login = "ssh -i /root/key -o BatchMode=yes -o StrictHostKeyChecking=no app@127.0.0.1";
    assert_eq!(
        node.run(&format!("{login} 'echo $(id -gn) $HOME $SHELL'"))?,
        "apps /home/elsewhere /bin/bash"
    );
    assert_eq!(
        node.run("getent passwd etcd | cut -d: -f7; id -gn etcd")?,
        "/sbin/nologin\netcd"
    );
    assert_eq!(node.run(files)?, expected);
    assert_eq!(node.run(unit)?, "active\nenabled");

    node.run("chown root /srv/app; echo drift | tee /srv/app/*; systemctl disable --now sample; chsh -s /bin/sh app")?;
    node.apply(sections)?;
    assert_eq!(node.run(files)?, expected);
    assert_eq!(node.run(unit)?, "active\nenabled");
    assert_eq!(node.run("getent passwd app | cut -d: -f7")?, "/bin/bash");

    node.apply(json!({"systemdunits": [{"name": "sample", "active": false, "enabled": false}]}))?;
    assert_eq!(node.run(unit)?, "inactive\ndisabled");

    node.apply(json!({"users": [{"username": "app", "group": "apps", "sshkeys": []}]}))?;
    assert!(!node.attempt(&format!("{login} true"))?.status.success());
    // systemd keeps a user's own manager for some seconds after the last login, and userdel refuses meanwhile.
    node.run("loginctl terminate-user app || true")?;
    node.wait_for("! pgrep -u app", LIMIT)?;
    let paths = ["/srv/app", odd, "/etc/systemd/system/sample.service"];
    node.apply(json!({
        "users": (["app", "etcd"].map(|name| json!({"username": name, "state": "absent"}))),
        "files": (paths.map(|path| json!({"path": path, "state": "absent"}))),
    }))?;
    let left = "getent passwd app etcd || true; getent group apps etcd || true
        ls -d /home/elsewhere /srv/app /etc/systemd/system/sample.service 2>/dev/null || true";
    assert_eq!(node.run(left)?, "");
    Ok(())
}

fn modules_sysctls_and_swap_take_effect_at_once(node: &Node) -> Result<()> {
    node.run(crate::boot::ADD_SWAP)?;
    node.run("test ! -e /proc/sys/net/bridge; ip link add eth0.100 type veth peer name other")?;
    node.apply(json!({
        "kernelmodules": [
            {"name": "br_netfilter", "autoload": true},
            {"name": "nbd", "autoload": true, "options": ["nbds_max=3"]},
            {"name": "zram", "blacklist": true, "autoload": false},
        ],
        "sysctl": {"param": {
            "net.bridge.bridge-nf-call-arptables": "0",
            "net.ipv4.ip_local_port_range": "20000 50000",
            "net/ipv4/conf/eth0.100/rp_filter": "1",
        }},
        "swap": {},
    }))?;
    assert_eq!(node.run("cat /sys/module/nbd/parameters/nbds_max")?, "3");
    node.run("modprobe --showconfig | grep -x 'blacklist zram'")?;
    let keys = "net.bridge.bridge-nf-call-arptables net.ipv4.ip_local_port_range net.ipv4.conf.eth0/100.rp_filter";
    assert_eq!(
        node.run(&format!("sysctl -n {keys}"))?,
        "0\n20000\t50000\n1"
    );
    assert_eq!(node.run("swapon --show")?, "");

    let said = node.refuse(json!({"sysctl": {"param": {"vm.swappiness": "lots"}}}))?;
    assert!(said.contains("vm.swappiness"), "{said}");
    Ok(())
}

fn certificates_are_trusted_from_a_url_or_from_text_until_removed(node: &Node) -> Result<()> {
    let (fetched, given) = (Authority::new("fetched")?, Authority::new("given")?);
    let (first, second) = (
        servers::https(node, &fetched)?,
        servers::https(node, &given)?,
    );
    let curl = |server: &Https| {
        node.attempt(&format!("curl -f {}/ca.crt", server.url))
            .map(|curl| curl.status.code())
    };
    const UNTRUSTED: Option<i32> = Some(60);
    assert_eq!((curl(&first)?, curl(&second)?), (UNTRUSTED, UNTRUSTED));

    let said = node.refuse(json!({"certificates": [{"name": "fetched.crt", "url": first.url}]}))?;
    assert!(said.contains("cannot verify"), "{said}");
    node.write("/root/fetched.pem", fetched.own().certificate)?;
    let fingerprint =
        node.run("openssl x509 -in /root/fetched.pem -noout -fingerprint -sha256 | cut -d= -f2")?;
    node.apply(json!({"certificates": [
        {"name": "fetched.crt", "url": first.url, "fingerprint": fingerprint},
        {"name": "given", "content": given.own().certificate},
    ]}))?;
    assert_eq!((curl(&first)?, curl(&second)?), (Some(0), Some(0)));

    // The first server verifies by now, so it needs no fingerprint.
    node.apply(json!({"certificates": [{"name": "given", "exist": false}, {"name": "again", "url": first.url}]}))?;
    node.run("cd /usr/local/share/ca-certificates; cmp fetched.crt again.crt")?;
    assert_eq!((curl(&first)?, curl(&second)?), (Some(0), UNTRUSTED));
    Ok(())
}
