//! `refit provider test`, as a user runs it.

use std::{
    env, fs,
    io::Write,
    process::{Command, Stdio},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use refit_providers::conformance::RULES;
use refit_tests::{
    process::Process,
    rig::{Management, Output},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    faulty::{Fault, Memory},
    suite::serve,
};
use crate::{
    http::Certificates,
    plugin::{TEMPLATE, TOKEN, examples::Example},
};

const WAIT: Duration = Duration::from_secs(60);

fn refit(args: &[&str]) -> Command {
    // Tests are built one level below the binaries.
    let mut refit = Command::new(
        env::current_exe()
            .unwrap()
            .ancestors()
            .nth(2)
            .unwrap()
            .join("refit"),
    );
    refit
        .args(["provider", "test", "--template", TEMPLATE])
        .args(args)
        .env_clear();
    refit
}

fn at_plugin(url: &str, args: &[&str]) -> Command {
    let mut refit = refit(args);
    refit
        .args(["--plugin", url])
        .env("REFIT_PLUGIN_TOKEN", TOKEN);
    refit
}

async fn finish(mut refit: Command, input: &str) -> Output {
    let mut typed = tempfile::NamedTempFile::new().unwrap();
    typed.write_all(input.as_bytes()).unwrap();
    refit
        .stdin(typed.reopen().unwrap())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let child = tokio::process::Command::from(refit)
        .kill_on_drop(true)
        .spawn()
        .expect("run `cargo build --workspace`");
    let output = child.wait_with_output().await.unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!stdout.contains(TOKEN) && !stderr.contains(TOKEN));
    Output {
        code: output.status.code(),
        stdout,
        stderr,
    }
}

#[track_caller]
fn assert_ends(output: &Output, code: i32, words: &str) {
    assert!(
        output.code == Some(code)
            && (output.stdout.contains(words) || output.stderr.contains(words)),
        "{output:#?}"
    );
}

fn provider(name: &str, url: &str) -> Value {
    json!({
        "apiVersion": "cluster.shturval.tech/v1beta1",
        "kind": "InfrastructureProvider",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"type": "plugin", "providerRef": {"name": "login"}, "config": {"url": url}},
    })
}

fn secret() -> Value {
    let (metadata, token) = (
        json!({"name": "login", "namespace": "default"}),
        BASE64_STANDARD.encode(TOKEN),
    );
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"token": token}})
}

#[tokio::test]
async fn the_python_example_passes_with_a_token_file_and_a_private_authority() {
    let example = Example::python(Some(Certificates::issue("127.0.0.1"))).await;
    let (token, authority) = (example.path("token"), example.path("ca.crt"));
    fs::write(&token, format!("{TOKEN}\n")).unwrap();
    fs::write(&authority, example.config["caBundle"].as_str().unwrap()).unwrap();
    let mut command = refit(&[
        "--plugin",
        example.config["url"].as_str().unwrap(),
        "--yes",
        "-o",
        "json",
    ]);
    command
        .arg("--token-file")
        .arg(token)
        .arg("--ca-file")
        .arg(authority);
    let output = finish(command, "").await;
    assert_ends(&output, 0, "at most 11 at a time");
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let rules = report["rules"].as_array().unwrap();
    assert_eq!(
        (
            rules.len(),
            rules
                .iter()
                .filter(|rule| rule["verdict"] == "Passed")
                .count()
        ),
        (RULES.len(), 18)
    );
    assert_eq!(rules[1]["reason"], "it needs a hook to add a template");
    assert_eq!(report["leftovers"], json!([]));
    assert_eq!(fs::read_dir(example.path("vms")).unwrap().count(), 0);
}

#[tokio::test]
async fn nothing_is_created_until_the_user_agrees() {
    let memory = Memory::new(None);
    let served = serve(&memory).await;
    for answer in ["", "n\n", "yes please\n"] {
        assert_ends(
            &finish(at_plugin(&served.url, &[]), answer).await,
            1,
            "not confirmed",
        );
    }
    assert_eq!(memory.world().made, 0);
    let output = finish(at_plugin(&served.url, &["--rule", "create"]), "Y\n").await;
    assert_ends(
        &output,
        0,
        "2 passed, 0 failed, 0 not run. Nothing is left on the platform.",
    );
    assert_eq!(memory.world().made, 1);
}

#[tokio::test]
async fn machine_settings_reach_the_driver() {
    let memory = Memory::new(None);
    let served = serve(&memory).await;
    let args = "-y --rule create --cpus 2 --memory-mib 512 --disk-gib 9 --network a --network b --zone z --option size=[1]";
    assert_ends(
        &finish(
            at_plugin(&served.url, &args.split(' ').collect::<Vec<_>>()),
            "",
        )
        .await,
        0,
        "2 passed",
    );
    let request = memory.world().last_request.take().unwrap();
    assert_eq!(
        (request.cpus, request.memory_mib, request.disk_gib),
        (Some(2), Some(512), Some(9))
    );
    let networks: Vec<_> = request
        .interfaces
        .iter()
        .map(|interface| &interface.network)
        .collect();
    assert_eq!(
        json!([networks, request.zone, request.options]),
        json!([["a", "b"], "z", {"size": [1]}])
    );
}

#[tokio::test]
async fn a_failed_rule_exits_with_3_and_wrong_usage_with_2() {
    let served = serve(&Memory::new(Some(Fault::IgnoresOptions))).await;
    let output = finish(
        at_plugin(
            &served.url,
            &["-y", "--rule", "unknown-option", "-o", "yaml"],
        ),
        "",
    )
    .await;
    assert_ends(
        &output,
        3,
        "Cause: create made a VM where InvalidRequest was due",
    );
    assert_eq!(
        serde_saphyr::from_str::<Value>(&output.stdout).unwrap()["rules"][1]["verdict"],
        "Failed"
    );
    for args in [
        &["--rule", "nonesuch"][..],
        &["--option", "size"],
        &["--cpus", "0"],
        &["dc1"],
    ] {
        assert_ends(&finish(at_plugin(&served.url, args), "").await, 2, "error:");
    }
    assert_ends(&finish(refit(&[]), "").await, 2, "--plugin");
    assert_ends(
        &finish(refit(&["--plugin", &served.url]), "").await,
        1,
        "REFIT_PLUGIN_TOKEN",
    );
}

#[tokio::test]
async fn a_provider_is_read_from_files() {
    let served = serve(&Memory::new(None)).await;
    let (dc1, dc2) = (provider("dc1", &served.url), provider("dc2", &served.url));
    let mut unquoted = secret();
    unquoted["stringData"] = json!({"token": 8_675_309});
    for (objects, name, code, words) in [
        (
            json!([dc1, secret()]),
            None,
            0,
            "On the plugin provider default/dc1",
        ),
        (json!([dc1, dc2, secret()]), Some("dc2"), 0, "default/dc2"),
        (
            json!([dc1, dc2, secret()]),
            None,
            1,
            "default/dc1, default/dc2; choose one",
        ),
        (
            json!([dc1, secret()]),
            Some("dc2"),
            1,
            "no such InfrastructureProvider",
        ),
        (
            json!([dc1]),
            None,
            1,
            "no Secret login in namespace default",
        ),
        (json!([dc1, unquoted]), None, 1, "quoted text in stringData"),
    ] {
        let mut command = refit(&["-y", "--rule", "create", "-f", "-"]);
        command.args(name);
        let output = finish(command, &objects.to_string()).await;
        assert_ends(&output, code, words);
        assert!(!output.stderr.contains("8675309"));
    }
}

#[tokio::test]
async fn a_provider_is_read_from_a_live_cluster() -> anyhow::Result<()> {
    let memory = Memory::new(None);
    let served = serve(&memory).await;
    let cluster = Management::start().await?;
    let args = [
        "provider",
        "test",
        "dc1",
        "--template",
        TEMPLATE,
        "--rule",
        "create",
        "--yes",
    ];
    assert_ends(
        &cluster.refit(&args).await?,
        1,
        "there is no InfrastructureProvider dc1 in namespace default",
    );
    cluster.apply(&provider("dc1", &served.url)).await?;
    assert_ends(&cluster.refit(&args).await?, 1, "there is no Secret login");
    cluster.apply(&secret()).await?;
    assert_ends(&cluster.refit(&args).await?, 0, "2 passed");
    assert_eq!(memory.world().made, 1);
    cluster.finish()
}

async fn until(condition: impl Fn() -> bool) {
    let polling = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(WAIT, polling).await.unwrap();
}

#[tokio::test]
async fn ctrl_c_cleans_up_and_a_second_names_what_is_left() {
    for twice in [false, true] {
        let memory = Memory::new(None);
        memory.world().stalled = true;
        let (served, folder) = (serve(&memory).await, TempDir::new().unwrap());
        let mut command = at_plugin(&served.url, &["-y", "--rule", "ten-at-once"]);
        let mut process = Process::spawn(&mut command, &folder.path().join("log")).unwrap();
        let pid = Pid::from_raw(process.id().try_into().unwrap()).unwrap();
        until(|| memory.world().vms.len() == 10).await;
        memory.world().down = twice;
        kill_process(pid, Signal::INT).unwrap();
        if twice {
            until(|| process.log().contains("Cleaning up")).await;
            kill_process(pid, Signal::INT).unwrap();
        }
        assert_eq!(process.wait(WAIT).await.unwrap().code(), Some(1));
        let (log, world) = (process.log(), memory.world());
        assert_eq!(world.vms.len(), if twice { 10 } else { 0 }, "{log}");
        assert_eq!(
            log.contains("Nothing is left on the platform"),
            !twice,
            "{log}"
        );
        assert!(
            world
                .vms
                .iter()
                .all(|vm| log.contains(&format!("The VM {} may be left", vm.name))),
            "{log}"
        );
    }
}
