//! Each provider's own sample cluster.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::{Value, json};

use crate::{init, plan};

#[test]
#[ignore = "needs REFIT_FIXTURES"]
fn every_providers_sample_plans_with_at_most_a_map_added() {
    let folder = Path::new(&std::env::var("REFIT_FIXTURES").unwrap()).join("clusters");
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let mut stopped = BTreeSet::new();
    for path in paths.filter(|it| it.extension().is_some_and(|it| it == "yaml")) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let sample = fs::read_to_string(&path).unwrap();
        let [mut provider, upgrade] = init(&sample);
        let adopted = |provider: &Value| format!("{sample}\n---\n{provider}\n---\n{upgrade}\n");
        let settled = plan(adopted(&provider), &[]);
        assert!(settled.steps().is_empty(), "{name}: {}", settled.stdout);

        if let Some(map) = provider["spec"]
            .get_mut("templates")
            .and_then(Value::as_array_mut)
        {
            let next = json!(map)
                .to_string()
                .replace("1.33.4", "1.34.3")
                .replace("33\"", "34\"");
            map.extend(serde_json::from_str::<Vec<Value>>(&next).unwrap());
        }
        let run = plan(adopted(&provider), &["--to=1.34"]);
        let steps = run.steps();
        assert!(
            steps.len() >= 2 && steps.iter().all(|it| it.contains(" v1.34.")),
            "{name}: {}",
            run.stdout
        );
        let report = run.json();
        let findings = report["findings"].as_array().unwrap().iter();
        let blockers = findings.filter(|it| it["severity"] == "Blocker");
        stopped.extend(blockers.map(|it| format!("{name} {}", it["code"].as_str().unwrap())));
    }
    // One sets what Kubernetes has removed, and two download the version that they run.
    let expected = [
        "gcp RemovedFlag",
        "gcp RemovedGate",
        "hetzner VersionInBootstrap",
        "openstack-sysext VersionInBootstrap",
    ];
    assert_eq!(Vec::from_iter(stopped), expected);
}
