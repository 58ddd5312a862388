//! The provider and machine controllers, against vcsim.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::try_join_all;
use refit_mocks::platform::Platform;
use refit_tests::{
    rig::{LIMIT, image_for, is_true, items, text},
    vcsim::Fault,
};
use serde_json::json;

use crate::{
    site::{JOIN_TOKEN, Site},
    support::{namespace, object, ready_message, ready_reason},
};

#[tokio::test]
async fn m1_m3_m4_a_machine_has_exactly_one_vm_whatever_is_lost() -> Result<()> {
    let site = Site::start().await?;
    let Site { management, vcsim } = &site;
    for (index, fault) in [Fault::LostReply, Fault::StatusAfterActing { status: 503 }]
        .into_iter()
        .enumerate()
    {
        vcsim.inject("CloneVM_Task", 1, fault).await?;
        site.add_machine("default", &format!("m{index}"), json!({}))
            .await?;
        site.reports(&format!("m{index}"), "Running").await?;
        assert_eq!(site.vm_count().await?, index + 1);
    }

    // The object comes back with a new UID and neither status nor provider ID, while look-ups fail.
    let before = site.reports("m0", "Running").await?;
    management.kill_manager()?;
    management
        .patch(
            "RefitMachine",
            "m0",
            json!({"metadata": {"finalizers": null}}),
        )
        .await?;
    site.remove("m0").await?;
    site.add_machine("default", "m0", json!({})).await?;
    vcsim
        .inject("FindByUuid", 12, Fault::Status { status: 503 })
        .await?;
    management.start_manager()?;
    assert_eq!(
        site.reports("m0", "Running").await?["spec"]["providerID"],
        before["spec"]["providerID"]
    );
    assert_eq!(site.vm_count().await?, 2);
    assert!(
        is_true(&management.get("RefitMachine", "m1").await?, "Ready"),
        "an outage makes no running machine unready"
    );

    vcsim.delete_vm(text(&before, "/status/vmName")).await?;
    assert!(!is_true(&site.reports("m0", "VMNotFound").await?, "Ready"));
    assert_eq!(site.vm_count().await?, 1);
    site.remove("m0").await?;

    vcsim.add_template(&image_for("v1.33.4"), None).await?;
    site.add_machine("default", "m2", json!({})).await?;
    assert_eq!(
        ready_message(&site.reports("m2", "TemplateAmbiguous").await?)
            .matches("(id ")
            .count(),
        2
    );
    site.remove("m2").await?;
    management
        .patch(
            "InfrastructureProvider",
            "dc1",
            json!({"spec": {"templates": null}}),
        )
        .await?;
    vcsim.remove_template(&image_for("v1.33.4")).await?;
    site.remove("m1").await?;
    assert_eq!(site.vm_count().await?, 0);
    site.management.finish()
}

#[tokio::test]
async fn m2_p2_fifty_machines_in_two_namespaces_share_one_login() -> Result<()> {
    let site = Site::start().await?;
    let Site { management, vcsim } = &site;
    management.apply(&namespace("blue", json!({}))).await?;
    site.add_cluster("blue").await?;
    let names: Vec<_> = (0..25).map(|index| format!("m{index}")).collect();
    let pairs = names
        .iter()
        .flat_map(|name| [("default", name), ("blue", name)]);
    try_join_all(pairs.map(|(namespace, name)| site.add_machine(namespace, name, json!({}))))
        .await?;
    site.reports("blue/m0", "NamespaceNotAllowed").await?;
    ready_reason(
        management,
        "RefitCluster",
        "blue/prod",
        "NamespaceNotAllowed",
    )
    .await?;
    management
        .apply(&namespace("blue", json!({"tenant": "yes"})))
        .await?;

    let running = async || {
        Ok(Some(management.list("RefitMachine").await?)
            .filter(|all| all.iter().all(|one| is_true(one, "Ready"))))
    };
    let machines = management.wait_for("every VM", LIMIT, running).await?;
    let ids: BTreeSet<_> = machines
        .iter()
        .map(|machine| text(machine, "/spec/providerID").to_owned())
        .collect();
    assert_eq!(
        ids,
        vcsim
            .vms()
            .await?
            .into_iter()
            .map(|vm| vm.provider_id)
            .collect()
    );
    assert_eq!(
        (ids.len(), site.vm_count().await?, vcsim.logins().await?),
        (50, 50, 1)
    );

    vcsim.end_sessions().await?;
    let calls = vcsim.calls("FindByUuid").await?.count;
    management
        .wait_until("every machine to look again", LIMIT, async || {
            Ok(vcsim.calls("FindByUuid").await?.count > calls + 100)
        })
        .await?;
    assert!(management.terminate_manager().await?.success());
    assert_eq!((vcsim.logins().await?, vcsim.logouts().await?), (2, 1));
    site.management.finish()
}

#[tokio::test]
async fn refusals_name_their_cause_leak_nothing_and_leave_no_vm() -> Result<()> {
    let site = Site::start().await?;
    let Site { management, vcsim } = &site;
    let password = vcsim.access().credentials["password"].clone();
    let set_password = async |password: &str| {
        management
            .patch(
                "Secret",
                "dc1-login",
                json!({"stringData": {"password": password}}),
            )
            .await
    };
    set_password("wrong-hunter2").await?;
    site.add_machine("default", "m0", json!({})).await?;
    site.reports("m0", "LoginFailed").await?;
    ready_reason(management, "InfrastructureProvider", "dc1", "LoginFailed").await?;
    site.remove("m0").await?;
    set_password(&password).await?;
    let provider = ready_reason(
        management,
        "InfrastructureProvider",
        "dc1",
        "TemplateMissing",
    )
    .await?;
    assert_eq!(
        items(&provider, "/status/templates")
            .iter()
            .map(|entry| text(entry, "/state"))
            .collect::<Vec<_>>(),
        ["Usable", "Missing", "Missing"]
    );

    site.add_machine("default", "east-0", json!({})).await?;
    assert!(
        ready_message(&site.reports("east-0", "InvalidRequest").await?).contains("no-such-store")
    );
    site.remove("east-0").await?;
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(200_000)
        .collect();
    site.set_bootstrap(
        "default",
        &format!("#cloud-config\ntoken: {JOIN_TOKEN}\nnoise: {noise}\n"),
    )
    .await?;
    site.add_machine("default", "m1", json!({})).await?;
    site.reports("m1", "BootstrapTooLarge").await?;
    site.remove("m1").await?;
    site.set_bootstrap("default", &format!("#cloud-config\ntoken: {JOIN_TOKEN}\n"))
        .await?;
    vcsim
        .inject(
            "CloneVM_Task",
            1000,
            Fault::FailedTask {
                fault: "NoDiskSpace",
            },
        )
        .await?;
    site.add_machine("default", "m2", json!({})).await?;
    site.reports("m2", "QuotaExceeded").await?;
    vcsim.inject("FindByUuid", 1000, Fault::WebPage).await?;
    site.reports("m2", "UnexpectedReply").await?;

    assert_eq!(site.vm_count().await?, 0);
    let written: String = management
        .writes()?
        .iter()
        .filter(|write| write.is_by_refit())
        .map(|write| write.body.to_string())
        .collect();
    for secret in ["wrong-hunter2", &password, JOIN_TOKEN] {
        assert!(
            !written.contains(secret) && !management.manager_log().contains(secret),
            "{secret} leaked"
        );
    }
    site.management.finish()
}

#[tokio::test]
async fn a_static_address_is_claimed_through_ipam_before_the_vm_is_made() -> Result<()> {
    let site = Site::start().await?;
    let management = &site.management;
    let pool =
        json!({"apiGroup": "ipam.cluster.x-k8s.io", "kind": "InClusterIPPool", "name": "nodes"});
    site.add_machine(
        "default",
        "m0",
        json!({"networks": [{"addressesFromPools": [pool], "nameservers": ["192.0.2.53"]}]}),
    )
    .await?;
    site.reports("m0", "WaitingForAddress").await?;
    assert_eq!(site.vm_count().await?, 0);
    let claim = management.get("IPAddressClaim", "m0-0-0").await?;
    assert_eq!(
        (
            &claim["spec"]["poolRef"],
            text(&claim, "/metadata/ownerReferences/0/kind")
        ),
        (&pool, "RefitMachine")
    );

    let spec = json!({"claimRef": {"name": "m0-0-0"}, "poolRef": pool, "address": "192.0.2.7", "prefix": 24, "gateway": "192.0.2.1"});
    management
        .apply(&object(
            "ipam.cluster.x-k8s.io/v1beta2",
            "IPAddress",
            "default",
            "seven",
            spec,
        ))
        .await?;
    management
        .patch_status(
            "IPAddressClaim",
            "m0-0-0",
            json!({"addressRef": {"name": "seven"}}),
        )
        .await?;
    site.reports("m0", "Running").await?;
    assert_eq!(site.vcsim.vms().await?[0].addresses, ["192.0.2.7"]);
    site.management.finish()
}

#[tokio::test]
async fn a_plugin_that_never_answers_harms_only_its_own_provider() -> Result<()> {
    let site = Site::start().await?;
    let management = &site.management;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let token = json!({"token": "a-token-of-some-length"});
    management
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "stuck"}, "stringData": token}))
        .await?;
    let config = json!({"url": format!("http://{}", silent.local_addr()?), "timeoutSeconds": 600});
    let spec = json!({"type": "plugin", "providerRef": {"name": "stuck"}, "config": config});
    management
        .apply(&object(
            "cluster.shturval.tech/v1beta1",
            "InfrastructureProvider",
            "default",
            "stuck",
            spec,
        ))
        .await?;
    let call = tokio::time::timeout(LIMIT, silent.accept()).await??;

    let map = json!([{"kubeVersion": "v1.33.4", "template": image_for("v1.33.4")}]);
    management
        .patch(
            "InfrastructureProvider",
            "dc1",
            json!({"spec": {"templates": map}}),
        )
        .await?;
    ready_reason(management, "InfrastructureProvider", "dc1", "Listed").await?;
    site.add_machine("default", "m0", json!({})).await?;
    site.reports("m0", "Running").await?;
    assert!(
        management.get("InfrastructureProvider", "stuck").await?["status"]["conditions"].is_null(),
        "its call is still open"
    );

    drop((call, silent));
    ready_reason(management, "InfrastructureProvider", "stuck", "Unavailable").await?;
    site.management.finish()
}
