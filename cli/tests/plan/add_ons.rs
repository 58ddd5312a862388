//! Add-ons that files show.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{Run, Shop, plan_path};

fn to_1_35() -> Shop {
    let mut shop = Shop::new();
    shop.upgrade["spec"]["version"] = json!("1.35");
    shop
}

fn workload(image: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": image}]});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": {"template": {"spec": pod}}})
}

fn with_image(image: &str) -> Run {
    let mut shop = to_1_35();
    shop.others.push(workload(image));
    shop.plan()
}

fn helm_release(chart: &str, version: &str) -> Value {
    let spec = json!({"chart": {"spec": {"chart": chart, "version": version}}});
    json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "net", "namespace": "flux-system"}, "spec": spec})
}

fn says_nothing(run: &Run) -> bool {
    run.code == 0 && !run.stdout.contains("\"code\": \"AddOn")
}

#[test]
fn an_add_on_that_leaves_its_range_is_named_with_where_and_when_to_move_it() {
    let digest = format!("@sha256:{}", "0".repeat(64));
    for image in [
        "cilium/cilium:v1.18.2",
        "mirror.example.com:5000/proxy/cilium/cilium:v1.18.2",
    ] {
        for pin in ["", &digest] {
            let run = with_image(&format!("{image}{pin}"));
            run.finds(
                "AddOnOutOfRange",
                "Warning",
                "cilium v1.18.2 (DaemonSet default/agent) is not tested on Kubernetes 1.34",
            );
            run.finds("AddOnOutOfRange", "Warning", "Before the control plane goes to 1.34, move it to 1.19. That fits both 1.33 and 1.34");
            assert_eq!(
                (run.code, run.said("AddOnOutOfRange").lines().count()),
                (0, 1)
            );
        }
    }
}

#[test]
fn an_add_on_that_fits_and_an_image_that_only_looks_like_one_are_not_named() {
    for image in [
        "cilium/cilium:v1.19.0",
        "calico/node:v3.30.1",
        "metallb/controller:v0.15.2",
        "notcilium/cilium:v1.18.2",
        "cilium/cilium-envoy:v1.18.2",
    ] {
        assert!(says_nothing(&with_image(image)), "{image}");
    }
}

#[test]
fn the_advice_heeds_patches_and_minors_that_cannot_be_skipped() {
    for (image, advice) in [
        ("rook/ceph:v1.18.2", "move it to 1.18.3."),
        ("rook/ceph:v1.18.3", "goes to 1.35, move it to 1.19."),
        (
            "longhornio/longhorn-manager:v1.9.2",
            "move it to 1.11, below 1.11.3, by way of each minor between",
        ),
        (
            "cilium/cilium:v1.15.0",
            "move it to 1.19, by way of each minor between",
        ),
        (
            "istio/pilot:1.27.3-distroless",
            "goes to 1.35, move it to 1.29",
        ),
    ] {
        with_image(image).finds("AddOnOutOfRange", "Warning", advice);
    }
}

#[test]
fn a_version_that_the_data_lacks_is_neither_fit_nor_unfit() {
    let digest = format!("cilium/cilium@sha256:{}", "0".repeat(64));
    for (image, cause) in [
        ("cilium/cilium:v1.25.0", "not in the data"),
        ("cilium/cilium:latest", "cannot be told"),
        (&digest, "cannot be told"),
    ] {
        let run = with_image(image);
        run.finds("AddOnUnknown", "Info", cause);
        assert_eq!(run.said("AddOnOutOfRange"), "");
    }
}

#[test]
fn what_follows_kubernetes_is_named_for_each_step_that_does_not_move_it() {
    let run = with_image("provider-os/openstack-cloud-controller-manager:v1.33.1");
    assert_eq!(run.said("AddOnFollowsMinor").lines().count(), 2);

    let mut shop = to_1_35();
    shop.others
        .push(helm_release("openstack-cloud-controller-manager", "2.33.1"));
    shop.upgrade["spec"]["addOns"] =
        json!([{"name": "ccm", "helmRelease": {"name": "net"}, "versions": {"1.34": "2.34.0"}}]);
    let said = shop.plan().said("AddOnFollowsMinor");
    assert!(
        said.lines().count() == 1 && said.contains("1.35 needs its 1.35"),
        "{said}"
    );
}

#[test]
fn a_provider_extends_and_overrides_the_ranges() {
    let mut shop = to_1_35();
    shop.others = vec![
        workload("cilium/cilium:v1.18.2"),
        workload("corp/mesh:2.1.0"),
    ];
    shop.provider["spec"]["addOnRanges"] = json!([
        {"name": "cilium", "lines": [{"version": "1.18", "from": "1.30", "to": "1.35"}]},
        {"name": "mesh", "images": ["corp/mesh"], "lines": [{"version": "2.1", "from": "1.30", "to": "1.34"}]},
    ]);
    let said = shop.plan().said("AddOnOutOfRange");
    assert!(
        said.starts_with("Warning: mesh v2.1.0")
            && said.contains("No version that fits 1.35")
            && !said.contains("cilium"),
        "{said}"
    );
}

#[test]
fn what_installs_an_add_on_counts_only_for_the_cluster_that_it_serves() {
    let into = |cluster: &str| {
        let mut release = helm_release("ingress-nginx", "4.13.x");
        release["metadata"]["namespace"] = json!("default");
        release["spec"]["kubeConfig"] =
            json!({"secretRef": {"name": format!("{cluster}-kubeconfig")}});
        release
    };
    let proxy = |label: &str| {
        let spec = json!({"clusterSelector": {"matchLabels": {"net": label}}, "chartName": "ingress-nginx", "version": "4.13.2"});
        json!({"apiVersion": "addons.cluster.x-k8s.io/v1alpha1", "kind": "HelmChartProxy", "metadata": {"name": "net"}, "spec": spec})
    };
    for (installer, is_ours) in [
        (into("shop"), true),
        (into("other"), false),
        (proxy("a"), true),
        (proxy("b"), false),
    ] {
        let mut shop = to_1_35();
        shop.cluster["metadata"]["labels"] = json!({"net": "a"});
        shop.others.push(installer);
        let run = shop.plan();
        assert_eq!(
            run.said("AddOnOutOfRange").contains("move it to 1.14"),
            is_ours,
            "{}",
            run.stdout
        );
    }
}

#[test]
fn a_charts_kube_version_blocks_the_step_that_it_excludes() {
    // {"chart":{"metadata":{"name":"portal","version":"2.0.0","kubeVersion":"<1.35.0-0"}}}, in Helm's Base64 and the Secret's.
    let release = "ZXlKamFHRnlkQ0k2ZXlKdFpYUmhaR0YwWVNJNmV5SnVZVzFsSWpvaWNHOXlkR0ZzSWl3aWRtVnljMmx2YmlJNklqSXVNQzR3SWl3aWEzVmlaVlpsY25OcGIyNGlPaUk4TVM0ek5TNHdMVEFpZlgxOQ==";
    let labels = json!({"owner": "helm", "status": "deployed", "name": "portal"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": {"name": "r", "labels": labels}, "data": {"release": release}});
    let mut shop = Shop::new();
    shop.others.push(secret);
    assert_eq!(shop.plan().code, 0);
    shop.upgrade["spec"]["version"] = json!("1.35");
    shop.plan()
        .finds("ChartExcludesVersion", "Blocker", "excludes v1.35.1");

    shop.others.push(helm_release("portal", "2.0.0"));
    shop.upgrade["spec"]["addOns"] = json!([{"name": "portal", "versions": {"1.35": "3.0.0"}}]);
    assert_eq!(shop.plan().code, 0);
}

#[test]
fn the_fleet_names_each_clusters_own_add_ons() {
    let root = tempfile::tempdir().unwrap();
    for (name, image) in [
        ("old", "cilium/cilium:v1.18.2"),
        ("new", "cilium/cilium:v1.19.1"),
    ] {
        let (mut shop, folder) = (to_1_35(), root.path().join(name));
        shop.provider["metadata"]["name"] = json!("shop");
        shop.upgrade["spec"]["providerRef"]["name"] = json!("shop");
        fs::create_dir(&folder).unwrap();
        fs::write(
            folder.join("cluster.yaml"),
            shop.text().replace("shop", name),
        )
        .unwrap();
        fs::write(folder.join("net.json"), workload(image).to_string()).unwrap();
    }
    let mut refit = Command::new(env!("CARGO_BIN_EXE_refit"));
    let table = String::from_utf8(
        refit
            .args(["plan", "-A", "-f"])
            .arg(root.path())
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let named: Vec<_> = table
        .lines()
        .filter(|line| line.ends_with("add-ons to move: cilium"))
        .collect();
    assert!(named.len() == 1 && named[0].contains(" old "), "{table}");
}

#[test]
fn a_move_is_written_at_its_place_and_nothing_else_in_its_file_changes() {
    let mut shop = Shop::new();
    shop.upgrade["spec"]["addOns"] = json!([{"name": "cilium", "versions": {"1.34": "1.19.1"}}]);
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: net, namespace: flux-system}\n\
                   spec:\n  chart:\n    spec:\n      chart: cilium\n      version: 1.18.2 # pinned\n";
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("cluster.yaml"), shop.text()).unwrap();
    fs::write(root.path().join("net.yaml"), release).unwrap();

    let first = plan_path(root.path(), &["--write"]);
    assert_eq!(
        first.json()["checklist"][0]["detail"],
        "from 1.18.2 to 1.19.1"
    );
    assert_eq!(
        fs::read_to_string(root.path().join("net.yaml")).unwrap(),
        release.replace("1.18.2", "\"1.19.1\"")
    );
    let second = plan_path(root.path(), &["--write"]);
    assert!(says_nothing(&second) && second.steps() == first.steps());
    assert!(!second.stdout.contains("\"kind\": \"AddOn\""));
    assert_eq!(plan_path(root.path(), &[]).steps(), ["shop-web v1.34.3"]);
}

#[test]
fn a_chart_from_a_source_moves_there_unless_other_releases_share_that() {
    let mut shop = Shop::new();
    shop.upgrade["spec"]["addOns"] = json!([{"name": "net", "versions": {"1.34": "1.19.1"}}]);
    let source = json!({"url": "oci://charts.example.com/cilium", "ref": {"tag": "1.18.2"}});
    shop.add(
        "source.toolkit.fluxcd.io/v1",
        "OCIRepository",
        "chart",
        source,
    );
    let from_it = json!({"chartRef": {"kind": "OCIRepository", "name": "chart"}});
    shop.add(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "net",
        from_it.clone(),
    );
    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, shop.text()).unwrap();
    assert!(says_nothing(&plan_path(file.path(), &["--write"])));
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        shop.text().replace("1.18.2", "1.19.1")
    );

    shop.add("helm.toolkit.fluxcd.io/v2", "HelmRelease", "other", from_it);
    fs::write(&file, shop.text()).unwrap();
    plan_path(file.path(), &[]).finds("AddOnNotMoved", "Warning", "other releases may use");
    plan_path(file.path(), &["--write"])
        .fails_with("set spec.ref.tag of OCIRepository default/chart to 1.19.1");
}
