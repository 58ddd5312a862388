//! Finds the program for a command, and holds the small ones.

use std::time::Duration;

use refit_agent::host::{Attributes, Output, STATE_FOLDER};

use super::{
    Family, Machine, Node, boot, fail, kubernetes, lines, packages, programs, say, shell, systemd,
    verdict,
};

pub fn run(machine: &mut Machine, command: &[&str], input: &str) -> Output {
    let Some((path, arguments)) = command.split_first() else {
        return fail(127, "no command");
    };
    let program = path.rsplit('/').next().unwrap_or(path);
    machine.history.push(command.join(" "));
    if let Some(output) = super::real::tool(machine, command)
        .or_else(|| super::disk::tool(machine, program, arguments))
        .or_else(|| super::etcd::restore(machine, command))
        .or_else(|| super::etcd::tool(machine, path, arguments, input))
        .or_else(|| super::serving::tool(machine, path, arguments, input))
        .or_else(|| programs::tool(machine, path, arguments))
    {
        return output;
    }
    if let Some(output) = super::template::tool(machine, program, arguments) {
        return output;
    }
    let debian = machine.family == Family::Debian;
    let output = match program {
        "systemctl" => systemd::systemctl(machine, arguments),
        "apt-get" | "apt-mark" | "dpkg" | "dpkg-query" if debian => {
            packages::debian(machine, program, arguments)
        }
        "dnf" | "rpm" | "needs-restarting" if !debian => {
            packages::rhel(machine, program, arguments)
        }
        "stat" => packages::stat(machine, arguments),
        "kubeadm"
            if machine.files.exists("/opt/bin/kubeadm") && machine.locate(program).is_none() =>
        {
            Some(fail(127, "kubeadm: not found"))
        }
        "containerd" | "ctr" | "kubeadm" | "pgrep" => kubernetes::tool(machine, program, arguments),
        "groupadd" | "useradd" | "usermod" => accounts(machine, program, arguments),
        "groupdel" | "userdel" => remove_account(machine, program, arguments),
        "curl" if !machine.files.exists("/usr/bin/curl") => Some(fail(127, "curl: not found")),
        "curl" | "openssl" => network(machine, program, arguments),
        _ => basic(machine, program, arguments, input)
            .or_else(|| boot::tool(machine, program, arguments)),
    };
    output.unwrap_or_else(|| machine.not_modelled(program, arguments))
}

fn basic(machine: &mut Machine, program: &str, arguments: &[&str], input: &str) -> Option<Output> {
    let files = &mut machine.files;
    let missing = |path: &str| fail(1, format!("{program}: {path}: No such file or directory"));
    Some(match (program, arguments) {
        ("true" | "sync", _) => say(""),
        ("false", _) => verdict(false),
        ("echo", words) => say(words.join(" ") + "\n"),
        ("cat", [path]) => files.text(path).map_or_else(|| missing(path), say),
        ("test", ["-e", path]) => verdict(files.exists(path)),
        ("test", ["-L", path]) => {
            verdict(matches!(files.nodes.get(*path), Some((Node::Link(_), _))))
        }
        ("rmdir", [path]) => match files.nodes.get(*path) {
            Some((Node::Folder, _)) if files.list(path).is_empty() => {
                verdict(files.nodes.remove(*path).is_some())
            }
            _ => fail(1, format!("rmdir: failed to remove '{path}'")),
        },
        ("grep", ["-qw", word]) => verdict(input.split_whitespace().any(|found| found == *word)),
        ("touch", [path]) => {
            verdict(files.exists(path) || files.write(path, b"", Attributes::FILE).is_ok())
        }
        ("rm", ["-f", paths @ ..]) => verdict(paths.iter().all(|path| files.remove(path).is_ok())),
        ("rm", ["-rf", path]) => {
            files.remove_tree(path);
            say("")
        }
        ("cp", ["-p", from, to]) | ("mv", ["-f", from, to]) => {
            let (Ok(Some(content)), Ok(Some(entry))) = (files.read(from), files.inspect(from))
            else {
                return Some(missing(from));
            };
            let copied = files.write(to, &content, entry.attributes).is_ok();
            verdict(copied && (program == "cp" || files.remove(from).is_ok()))
        }
        ("sh", ["-c", script]) => shell::run(machine, script),
        ("sh", [path]) => files
            .text(path)
            .map_or_else(|| missing(path), |script| shell::run(machine, &script)),
        ("env", mut words) => {
            let outer = machine.environment.clone();
            while let ["-u", name, rest @ ..] = words {
                machine.environment.remove(*name);
                words = rest;
            }
            while let Some((name, value)) = words.first()?.split_once('=') {
                machine.environment.insert(name.into(), value.into());
                words = &words[1..];
            }
            let output = run(machine, words, input);
            machine.environment = outer;
            output
        }
        ("flock", [STATE_FOLDER, command @ ..]) => run(machine, command, input),
        ("sleep", [seconds]) => {
            machine.pass(Duration::from_secs(seconds.parse().ok()?));
            say("")
        }
        ("timedatectl", ["set-timezone", zone]) => {
            let target = format!("/usr/share/zoneinfo/{zone}");
            if !files.exists(&target) {
                return Some(fail(
                    1,
                    format!("Failed to set time zone: Invalid or not installed time zone '{zone}'"),
                ));
            }
            files.link("/etc/localtime", &target, 0);
            say("")
        }
        ("update-ca-certificates", [] | ["--fresh"]) if machine.family == Family::Debian => {
            let bundle = files
                .texts("/usr/share/ca-certificates/mozilla", ".crt")
                .concat()
                + &files
                    .texts("/usr/local/share/ca-certificates", ".crt")
                    .concat();
            files.put("/etc/ssl/certs/ca-certificates.crt", &bundle);
            say("")
        }
        ("update-ca-trust", ["extract"]) if machine.family == Family::Rhel => {
            let bundle = files.texts("/usr/share/pki/ca-trust-source", "").concat()
                + &files.texts("/etc/pki/ca-trust/source/anchors", "").concat();
            files.put("/etc/pki/tls/certs/ca-bundle.crt", &bundle);
            say("")
        }
        _ => return None,
    })
}

fn network(machine: &Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    if program == "openssl" {
        return s_client(machine, arguments);
    }
    let (mut url, mut insecure, mut words) = (None, false, arguments.iter());
    while let Some(word) = words.next() {
        match *word {
            "--fail" | "--silent" | "--show-error" | "--location" | "--globoff" => {}
            "--insecure" => insecure = true,
            "--max-time" | "--max-filesize" | "--noproxy" | "--proto" => drop(words.next()?),
            "--url" => url = words.next(),
            _ => return None,
        }
    }
    let url = url?;
    let served = machine
        .served
        .get(*url)
        .filter(|_| machine.reaches(url))
        .cloned()
        .map(say);
    Some(
        served
            .or_else(|| kubernetes::answer(machine, url, insecure))
            .unwrap_or_else(|| fail(7, "curl: (7) Failed to connect")),
    )
}

fn table(machine: &Machine, path: &str) -> Vec<Vec<String>> {
    let text = machine.files.text(path).unwrap_or_default();
    text.lines()
        .map(|line| line.split(':').map(Into::into).collect())
        .collect()
}

fn accounts(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    let (name, options) = arguments.split_last()?;
    if name.starts_with('-') || name.contains([':', ' ', '\n', '/', ',']) {
        return Some(fail(3, format!("{program}: invalid name '{name}'")));
    }
    let (groups, mut users) = (table(machine, "/etc/group"), table(machine, "/etc/passwd"));
    if program == "groupadd" {
        if groups.iter().any(|group| group[0] == *name) {
            return Some(fail(9, format!("groupadd: group '{name}' already exists")));
        }
        machine.files.append(
            "/etc/group",
            &format!("{name}:x:{}:\n", next_id(&groups, 2000)),
        );
        return options.is_empty().then(|| say(""));
    }
    let index = match (program, users.iter().position(|user| user[0] == *name)) {
        ("useradd", Some(_)) => {
            return Some(fail(9, format!("useradd: user '{name}' already exists")));
        }
        ("usermod", None) => {
            return Some(fail(6, format!("usermod: user '{name}' does not exist")));
        }
        (_, Some(index)) => index,
        (_, None) => {
            let (uid, home) = (next_id(&users, 1000).to_string(), format!("/home/{name}"));
            users.push(
                [*name, "x", &uid, "100", "", &home, "/bin/sh"]
                    .map(String::from)
                    .into(),
            );
            users.len() - 1
        }
    };
    let (user, mut creates_home, mut options) = (&mut users[index], false, options.iter());
    while let Some(option) = options.next() {
        match *option {
            "--create-home" if program == "useradd" => creates_home = true,
            "--no-create-home" if program == "useradd" => creates_home = false,
            "--shell" => user[6] = options.next()?.to_string(),
            "--home-dir" if program == "useradd" => user[5] = options.next()?.to_string(),
            "--home" if program == "usermod" => user[5] = options.next()?.to_string(),
            "--gid" => {
                let wanted = options.next()?;
                let Some(group) = groups.iter().find(|group| group[0] == *wanted) else {
                    return Some(fail(
                        6,
                        format!("{program}: group '{wanted}' does not exist"),
                    ));
                };
                user[3] = group[2].clone();
            }
            _ => return None,
        }
    }
    if user.iter().any(|field| field.contains([':', '\n'])) {
        return Some(fail(3, format!("{program}: invalid field")));
    }
    if creates_home && !machine.files.exists(&user[5]) {
        machine.files.make_folders(&user[5]);
        let attributes = Attributes {
            mode: 0o700,
            uid: user[2].parse().ok()?,
            gid: user[3].parse().ok()?,
        };
        machine.files.make_folder(&user[5], attributes).ok()?;
        for name in machine.files.list("/etc/skel") {
            let content = machine.files.text(&format!("/etc/skel/{name}"))?;
            machine.files.put(&format!("{}/{name}", user[5]), &content);
        }
    }
    machine.files.put(
        "/etc/passwd",
        &lines(users.iter().map(|user| user.join(":"))),
    );
    Some(say(""))
}

fn next_id(table: &[Vec<String>], base: usize) -> usize {
    let is_free = |id: &usize| table.iter().all(|record| record[2] != id.to_string());
    (base + table.len()..).find(is_free).unwrap_or(base)
}

/// Without options the home stays. A user's group of the same name goes along, unless it is another's primary group.
fn remove_account(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    let [name] = arguments else { return None };
    let (mut groups, mut users) = (table(machine, "/etc/group"), table(machine, "/etc/passwd"));
    let is_primary =
        |users: &[Vec<String>], group: &[String]| users.iter().any(|user| user[3] == group[2]);
    let records = if program == "userdel" {
        &users
    } else {
        &groups
    };
    let Some(place) = records.iter().position(|record| record[0] == *name) else {
        return Some(fail(6, format!("{program}: '{name}' does not exist")));
    };
    if program == "userdel" {
        let user = users.remove(place);
        groups
            .retain(|group| group[0] != *name || group[2] != user[3] || is_primary(&users, group));
    } else if is_primary(&users, &groups.remove(place)) {
        return Some(fail(
            8,
            "groupdel: cannot remove the primary group of a user",
        ));
    }
    for (path, records) in [("/etc/group", groups), ("/etc/passwd", users)] {
        machine
            .files
            .put(path, &lines(records.iter().map(|record| record.join(":"))));
    }
    Some(say(""))
}

/// A chain verifies if the trust store has one of its certificates. It is printed either way.
fn s_client(machine: &Machine, arguments: &[&str]) -> Option<Output> {
    let ["s_client", "-showcerts", options @ .., "-connect", address] = arguments else {
        return None;
    };
    let must_verify = match options {
        [] => false,
        ["-verify_return_error", "-verify_hostname" | "-verify_ip", _] => true,
        _ => return None,
    };
    let Some(chain) = machine.served.get(*address) else {
        return Some(fail(1, "connect:errno=111"));
    };
    let store = [
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
    ];
    let store = store
        .map(|path| machine.files.text(path).unwrap_or_default())
        .concat();
    let verifies = chain
        .split_inclusive("-----END CERTIFICATE-----\n")
        .any(|pem| store.contains(pem));
    let stdout = format!("CONNECTED(00000003)\n---\n{chain}---\n");
    Some(match must_verify && !verifies {
        true => Output {
            stdout,
            ..fail(
                1,
                "verify error:num=19:self-signed certificate in certificate chain",
            )
        },
        false => say(stdout),
    })
}
