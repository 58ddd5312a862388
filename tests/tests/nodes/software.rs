//! repositories, packages and ntp.

use std::fs;

use anyhow::Result;
use refit_tests::qemu::{Image, repository};
use serde_json::{Value, json};
use wiremock::MockServer;

use crate::{
    node::{LIMIT, Node, in_guest},
    servers::{self, TIME_SERVER},
};

/// The server, and the `repositories` section that names it.
fn serve_packages(node: &Node) -> Result<(MockServer, Value)> {
    let server = servers::files(node, repository()?)?;
    let (address, key) = (
        format!("{} test main", server.uri()),
        format!("{}/key.asc", server.uri()),
    );
    Ok((
        server,
        json!([{"name": "test", "address": address, "gpgkeyurl": key}]),
    ))
}

#[test]
fn packages_come_from_a_signed_repository_and_are_held_upgraded_and_removed() {
    in_guest(Image::Worker, |node| {
        let (_server, repositories) = serve_packages(node)?;
        let address = &repositories[0]["address"];
        let other_key = fs::read_to_string(repository()?.join("other-key.asc"))?;
        let said = node.refuse(json!({
            "repositories": [{"name": "test", "address": address, "gpgkey": other_key}],
            "packages": [{"name": "sample"}],
        }))?;
        assert!(said.contains("not signed"), "{said}");

        let state = "dpkg-query -W -f '${Status} ${Version}' sample";
        node.apply(json!({"repositories": repositories, "packages": [{
            "name": "sample",
            "version": "1.0",
            "hold": true,
            "precommands": ["test ! -e /usr/share/sample && echo \"before ${HOME:+%n}\" >> /srv/commands"],
            "precommandsrequired": true,
            "postcommands": ["false", "v=$(cat /usr/share/sample/version); echo \"after ${v}\" >> /srv/commands"],
        }]}))?;
        assert_eq!(node.run(state)?, "hold ok installed 1.0");
        assert_eq!(node.run("cat /srv/commands")?, "before %n\nafter 1.0");

        let upgrade = json!([{"name": "sample", "version": "2.0", "unhold": true, "hold": false}]);
        node.apply(json!({"repositories": repositories, "packages": upgrade}))?;
        assert_eq!(node.run(state)?, "install ok installed 2.0");

        node.apply(json!({
            "repositories": [{"name": "test", "address": address, "state": "absent"}],
            "packages": [{"name": "sample", "state": "absent"}],
        }))?;
        node.run("test ! -e /usr/share/sample")?;
        assert_eq!(node.run("apt-get update --print-uris")?, "");
        Ok(())
    });
}

/// Installs the daemon and sets it up in one item, as the published examples do.
fn keeps_time_with(node: &Node, package: &str, unit: &str) -> Result<()> {
    let (_server, repositories) = serve_packages(node)?;
    servers::time(node)?;
    node.apply(json!({
        "repositories": repositories,
        "packages": [{"name": package}],
        "systemdunits": [{"name": unit, "active": true, "enabled": true}],
        "ntp": {"servers": [TIME_SERVER], "timezone": "Asia/Tokyo"},
    }))?;
    assert_eq!(
        node.run("timedatectl show -p Timezone --value; date +%z")?,
        "Asia/Tokyo\n+0900"
    );
    Ok(())
}

#[test]
fn chrony_is_installed_and_hears_from_the_time_server() {
    in_guest(Image::Worker, |node| {
        keeps_time_with(node, "chrony", "chronyd")?;
        node.wait_for(
            &format!("chronyc -c sources | grep ',{TIME_SERVER},1,'"),
            LIMIT,
        )?;
        assert_eq!(
            node.run("chronyd -p | grep -E '^(pool|server)' | cut -d' ' -f2")?,
            TIME_SERVER
        );
        Ok(())
    });
}

#[test]
fn ntpd_is_installed_and_hears_from_the_time_server() {
    in_guest(Image::Worker, |node| {
        keeps_time_with(node, "ntpsec", "ntpd")?;
        node.wait_for(&format!("ntpq -pn | grep '{TIME_SERVER} *.LOCL.'"), LIMIT)?;
        assert_eq!(node.run("ntpq -pn | tail -n +3 | wc -l")?, "1");
        assert_eq!(
            node.run("grep -o 'minsane.*' /etc/ntpsec/ntp.conf")?,
            "minsane 1"
        );
        Ok(())
    });
}
