use std::{env, fs, process::Command};

use anyhow::Result;
use serde_json::{Value, json};

use super::item;

/// The exit status and all that was printed.
fn render(manifests: Value, args: &[&str]) -> Result<(i32, String)> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(
        &file,
        json!({"kind": "List", "items": manifests}).to_string(),
    )?;
    let mut refit = Command::new(
        env::current_exe()?
            .parent()
            .unwrap()
            .with_file_name("refit"),
    );
    let output = refit
        .args(["node-config", "render", "-f"])
        .arg(file.path())
        .args(args)
        .output()?;
    Ok((
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

#[test]
fn render_shows_the_merge_and_who_set_each_value() -> Result<()> {
    let pods =
        |selector, count| json!({"nodeconfigselector": selector, "kubelet": {"maxPods": count}});
    let items = json!([
        item("b", pods(json!({}), 1)),
        item("a", pods(json!({"gpu": ""}), 2)),
        item("c", pods(json!({"zone": "x"}), 3))
    ]);
    let (code, printed) = render(
        items.clone(),
        &["--label", "gpu=", "--label", "zone=y", "-o", "json"],
    )?;
    let result: Value = serde_json::from_str(&printed)?;
    assert_eq!(
        (code, &result["items"], &result["spec"]),
        (0, &json!(["a", "b"]), &json!({"kubelet": {"maxPods": 2}}))
    );
    assert_eq!(result["findings"][0]["code"], "SettingTie");
    let (_, printed) = render(items, &["-l", "gpu"])?;
    assert!(
        printed.lines().any(|line| line.split_whitespace().eq([
            "kubelet.maxPods",
            "a",
            "100",
            "b",
            "2"
        ])),
        "{printed}"
    );
    Ok(())
}

#[test]
fn render_does_not_pass_over_a_misspelt_item() -> Result<()> {
    for (field, value) in [
        ("kind", "NodeConfigItems"),
        ("apiVersion", "nodes.shturval.tech/v1beta2"),
    ] {
        let mut misspelt = item("b", json!({}));
        misspelt[field] = value.into();
        let (code, printed) = render(json!([item("a", json!({})), misspelt]), &[])?;
        assert!(
            code == 1 && printed.contains(&format!("{field}: must be")),
            "{printed}"
        );
    }
    Ok(())
}

#[test]
fn render_never_shows_a_secret_value() -> Result<()> {
    let uses = |key| {
        item(
            "a",
            json!({
                "files": [{"path": "/a", "contentFrom": {"name": "keys", "key": key}}],
                "runtimecfg": {"registries": [{"name": "a", "host": "b", "license": "hunter2"}]},
            }),
        )
    };
    let secret = |data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": data});
    let invalid = item(
        "a",
        json!({"kubeapi": {"encryption": {"config": "hunter2"}}}),
    );
    for (manifests, status, mention) in [
        (json!([uses("key")]), 0, "NotChecked"),
        (
            json!([uses("key"), secret(json!({"key": "hunter2"}))]),
            0,
            "(secret)",
        ),
        (
            json!([uses("other"), secret(json!({"key": "hunter2"}))]),
            3,
            "has no key other",
        ),
        (
            json!([uses("key"), secret(json!("hunter2"))]),
            1,
            "Secret keys is malformed",
        ),
        (
            json!([invalid]),
            1,
            "spec.kubeapi.encryption.config: must be base64",
        ),
        (json!([secret(json!({}))]), 1, "no NodeConfigItem"),
        (
            json!([uses("key"), item("", json!({}))]),
            1,
            "a NodeConfigItem has no metadata.name",
        ),
    ] {
        for args in [&[][..], &["-o", "yaml"]] {
            let (code, printed) = render(manifests.clone(), args)?;
            assert!(
                code == status && printed.contains(mention) && !printed.contains("hunter2"),
                "{code}: {printed}"
            );
        }
    }
    Ok(())
}
