//! Only Git writes the groups.

use anyhow::Result;
use refit_tests::rig::{LIMIT, Rig, image_for};

use crate::{
    repository::{BAD_IMAGE, FOLDER, PROD, Repository, V33, V34, V35},
    support::{finding, ready_reason, standing_machines},
};

async fn commit_step(rig: &Rig, git: &Repository<'_>) -> Result<()> {
    let folder = git.folder.join(FOLDER).display().to_string();
    let write = [
        "plan",
        "-f",
        &folder,
        "--to=1.35",
        "--write",
        "-o",
        "markdown",
    ];
    git.commit(&rig.refit(&write).await?.success()?).await
}

#[tokio::test]
async fn written_steps_walk_two_minors_past_a_bad_image() -> Result<()> {
    let rig = Rig::shared().await?;
    let mut git = Repository::new(&rig).await?;
    git.map_bad_image(V34).await?;
    git.create(&git.kustomization("flux-steps-by-git.yaml")?)
        .await?;

    let old = standing_machines(&rig).await?;
    commit_step(&rig, &git).await?;
    git.stops_with(&old).await?;
    // This also takes the step out of the files, as reverting its commit would.
    git.map(V34, &image_for(V34));
    git.upgrade()["stepsBy"] = "Git".into();
    git.commit_manifests("Revert the step, and mend the map")
        .await?;
    git.arrives_at(V33).await?;
    assert_eq!(standing_machines(&rig).await?, old);

    for control_plane in [V34, V35] {
        commit_step(&rig, &git).await?;
        let has_rolled = async || {
            let mut kubelets = git.kubelets().await?;
            kubelets.sort();
            Ok(kubelets == [V33, control_plane])
        };
        rig.wait_until("the step", LIMIT, has_rolled).await?;
        ready_reason(&rig, "ClusterUpgrade", PROD, "WaitingForGit").await?;
        git.ensure_no_drift(PROD).await?;
    }
    commit_step(&rig, &git).await?;
    let has_rolled = async || Ok(git.kubelets().await? == [V35, V35]);
    rig.wait_until("the last step", LIMIT, has_rolled).await?;
    git.arrives_at(V35).await?;
    let upgrade = ready_reason(&rig, "ClusterUpgrade", PROD, "UpToDate").await?;
    assert!(finding(&upgrade, "MachineTemplateUnused").is_null());
    git.has_made(&[V33, V33, BAD_IMAGE, V34, V35, V35]).await?;

    for write in rig.refit_writes()? {
        let is_of_group =
            ["kubeadmcontrolplanes", "machinedeployments"].contains(&write.resource.as_str());
        let spec = write.body["spec"].to_string();
        let is_step =
            is_of_group && (spec.contains("infrastructureRef") || spec.contains("\"version\""));
        assert!(
            !is_step && write.resource != "refitmachinetemplates",
            "{write}: {spec}"
        );
    }

    rig.delete("Kustomization", PROD).await?;
    let is_gone = async || Ok(rig.list("InfrastructureProvider").await?.is_empty());
    rig.wait_until("the provider to go", LIMIT, is_gone).await?;
    assert_eq!(rig.vms().await?.len(), 0);
    rig.finish()
}
