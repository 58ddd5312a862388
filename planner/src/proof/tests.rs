use jiff::{SignedDuration, Timestamp};
use refit_crds::{
    proof::ProofStatus,
    provider::{EntryState, ProviderStatus},
    vm::{Vm, VmState},
};
use serde_json::{Value, json};

use super::{run::Next, *};
use crate::inventory;

const URL: &str = "http://refit.test/";

/// A provider that maps `a` to `e` to 1.31 to 1.35, and a platform that has them.
struct Site {
    provider: InfrastructureProvider,
    images: Vec<Template>,
    proofs: Proofs,
    ahead: Vec<&'static str>,
    pinned: &'static str,
}

impl Site {
    fn new(ahead: &[&'static str]) -> Self {
        let names = ["a", "b", "c", "d", "e"];
        let entry =
            |(name, minor)| json!({"kubeVersion": format!("v1.{minor}.0"), "template": name});
        let entries: Vec<_> = names.into_iter().zip(31..).map(entry).collect();
        let provider = json!({"metadata": {"name": "dc1", "uid": "1"}, "spec": {"type": "x", "templates": entries}});
        Self {
            provider: serde_json::from_value(provider).unwrap(),
            images: names
                .map(|name| Template {
                    id: format!("id-{name}"),
                    name: name.into(),
                    ..Template::default()
                })
                .into(),
            proofs: Proofs {
                objects: Vec::new(),
                url: Some(URL.into()),
            },
            ahead: ahead.into(),
            pinned: "",
        }
    }

    /// One pass: the status, and each action as +TEMPLATE or -TEMPLATE.
    fn pass(&mut self) -> (ProviderStatus, Vec<String>) {
        let user = |name: &str| User {
            name: "g".into(),
            template: name.into(),
            ahead: self.ahead.contains(&name),
            pinned: name == self.pinned,
            experience: Default::default(),
        };
        let (users, listing) = (
            ["a", "b", "c", "d", "e"].map(user),
            Listing::Listed(self.images.clone()),
        );
        let status = inventory::status_with(
            &crate::inventory::Beside {
                proofs: self.proofs.clone(),
                images: Vec::new(),
            },
            &self.provider,
            &listing,
            &users,
            |_| true,
            Timestamp::MIN,
        );
        let actions = self
            .proofs
            .actions(&self.provider, &listing, &status.templates, &users);
        let objects = &mut self.proofs.objects;
        let apply = |action| match action {
            Action::Create(proof) => {
                objects.push((*proof).clone());
                format!("+{}", proof.spec.template)
            }
            Action::Delete(name) => {
                format!(
                    "-{}",
                    objects
                        .remove(
                            objects
                                .iter()
                                .position(|proof| proof.name_any() == name)
                                .unwrap()
                        )
                        .spec
                        .template
                )
            }
        };
        (status, actions.into_iter().map(apply).collect())
    }

    fn actions(&mut self) -> String {
        self.pass().1.join(" ")
    }

    fn end(&mut self, index: usize, status: Value) {
        self.proofs.objects[index].status = Some(serde_json::from_value(status).unwrap());
    }
}

fn proved(kubelet: &str) -> Value {
    json!({"state": "Proved", "host": {"kubelet": kubelet}})
}

#[test]
fn only_the_images_of_coming_steps_are_booted_once_each_and_a_few_at_a_time() {
    let mut site = Site::new(&["e", "d", "c", "b"]);
    assert_eq!([site.actions(), site.actions()], ["+b +c +d", ""]);
    site.end(0, proved("v1.32.0"));
    assert_eq!([site.actions(), site.actions()], ["+e", ""]);
}

#[test]
fn a_proof_confirms_or_refutes_its_entry_until_the_image_changes() {
    let mut site = Site::new(&["a", "b"]);
    site.pass();
    site.end(0, proved("v1.31.0"));
    site.end(1, proved("v1.31.0"));
    let states = |status: ProviderStatus| [status.templates[0].state, status.templates[1].state];
    assert_eq!(
        states(site.pass().0),
        [EntryState::Usable, EntryState::WrongVersion]
    );
    site.images[0].revision = Some("2".into());
    site.images[1].id = "another".into();
    let (status, actions) = site.pass();
    assert_eq!(
        (states(status), actions.join(" ")),
        ([EntryState::Unverified; 2], "-a -b +a +b".into())
    );
}

#[test]
fn a_failed_image_is_booted_again_only_when_the_settings_change() {
    let mut site = Site::new(&["a"]);
    site.pass();
    site.end(0, json!({"state": "Failed", "reportURL": URL}));
    assert_eq!(site.actions(), "");
    site.proofs.url = Some("http://other.test/".into());
    assert_eq!([site.actions(), site.actions()], ["-a", "+a"]);
}

#[test]
fn a_running_proof_ends_with_its_entry_unless_it_was_asked_for() {
    let mut site = Site::new(&["a"]);
    site.pass();
    site.proofs
        .objects
        .push(new(&site.provider, &site.images[1], true));
    site.provider.spec.templates.clear();
    assert_eq!(site.actions(), "-a");
    site.provider.spec.proof = serde_json::from_value(json!({"policy": "Off"})).unwrap();
    assert_eq!(site.actions(), "-b");
}

#[test]
fn without_a_url_nothing_is_booted_and_the_status_says_why() {
    let mut site = Site::new(&["a"]);
    site.proofs.url = None;
    let (status, actions) = site.pass();
    assert!(actions.is_empty() && status.proofs_impossible.unwrap().contains("--proof-url"));
}

#[test]
fn providers_of_one_name_in_two_management_clusters_do_not_share_a_vm() {
    let mut site = Site::new(&[]);
    let first = new(&site.provider, &site.images[0], false).name_any();
    site.provider.metadata.uid = Some("2".into());
    assert_ne!(
        new(&site.provider, &site.images[0], false).name_any(),
        first
    );
}

fn status(fields: Value) -> ProofStatus {
    serde_json::from_value(fields).unwrap()
}

#[test]
fn a_vm_that_has_run_is_never_created_again_and_one_with_a_lost_token_is_replaced() {
    let vm = |state| Vm {
        marker: String::new(),
        provider_id: String::new(),
        state,
        addresses: vec![],
        fault: None,
    };
    let creating = status(json!({"tokenDigests": ["d"]}));
    let booted = status(json!({"tokenDigests": ["d"], "booted": "2026-01-01T00:00:00Z"}));
    assert_eq!(
        run::next(&creating, Some(&vm(VmState::Stopped))),
        Next::Create
    );
    assert!(matches!(
        run::next(&creating, Some(&vm(VmState::Failed))),
        Next::End(ProofState::NotBooted, _)
    ));
    assert_eq!(run::next(&booted, Some(&vm(VmState::Running))), Next::Wait);
    for gone in [None, Some(&vm(VmState::Stopped))] {
        assert!(matches!(
            run::next(&booted, gone),
            Next::End(ProofState::Failed, _)
        ));
    }
    assert_eq!(
        run::next(&ProofStatus::default(), Some(&vm(VmState::Running))),
        Next::Discard
    );
}

#[test]
fn the_deadline_names_its_cause_and_does_not_count_against_a_vm_that_nobody_listened_to() {
    let spec = ProofSpec {
        timeout_seconds: 900,
        ..ProofSpec::default()
    };
    let at = |seconds| Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds);
    let refused = status(json!({"started": at(0), "message": "over quota"}));
    let cause = "its VM did not start within 900 s: over quota".to_owned();
    assert_eq!(
        run::overdue(&spec, &refused, at(0), at(900)),
        Some((ProofState::NotBooted, cause))
    );
    let booted = status(json!({"started": at(0), "booted": at(100)}));
    let is_over = |listening, now| run::overdue(&spec, &booted, at(listening), at(now)).is_some();
    assert_eq!(
        [
            is_over(0, 999),
            is_over(0, 1000),
            is_over(5000, 5059),
            is_over(5000, 5060)
        ],
        [false, true, false, true]
    );
}

#[test]
fn a_report_is_five_plain_words_and_an_error_quotes_none_of_it() {
    let report = "kubelet=v1.35.1\r\nkubeadm=\ncgroup=tmpfs\nruntime=containerd://1.7.24~ds1\nkernel=6.1.0+\nmore=x\n";
    let host = probe::parse(report.as_bytes()).unwrap().to_string();
    assert_eq!(
        host,
        "kubelet v1.35.1, kubeadm not found, cgroup v1, runtime containerd://1.7.24~ds1, kernel 6.1.0+"
    );
    for kernel in [
        "<b>evil</b>",
        "evil word",
        &"evil".repeat(26),
        "1\nkernel=evil",
    ] {
        let error = probe::parse(report.replace("6.1.0+", kernel).as_bytes()).unwrap_err();
        assert!(
            error.contains("kernel") && !error.contains("evil"),
            "{error}"
        );
    }
    assert!(probe::parse(b"").is_err() && probe::parse(b"\xff").is_err());
}

#[test]
fn the_url_reaches_the_probe_as_one_argument() {
    let url = "http://refit.test/a'b\"$(c)";
    let config: Value = serde_saphyr::from_str(&probe::user_data(url, "token")).unwrap();
    assert_eq!(
        config["runcmd"],
        json!([["sh", config["write_files"][0]["path"], url, "token"]])
    );
}

#[test]
fn a_pinned_image_is_proved_though_the_map_lacks_it() {
    let mut site = Site {
        pinned: "e",
        ..Site::new(&["d", "e"])
    };
    site.provider.spec.templates.clear();
    assert_eq!([site.actions(), site.actions()], ["+e", ""]);
    site.ahead.clear();
    assert_eq!(site.actions(), "-e");
}
