//! Who may have the manager fetch a URL.

use super::*;

#[tokio::test]
async fn only_the_platform_makes_an_image_and_one_without_a_driver_says_so() -> Result<()> {
    let estate = Estate::start(&[]).await?;
    let owner = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "owner", "namespace": "blue"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": BLUE}],
    });
    estate.apply(&owner).await?;
    let import = json!({"url": "http://127.0.0.1:1/node.ova", "sha256": "0".repeat(64)});
    let spec = json!({"providerRef": {"name": "east"}, "kubeVersion": "v1.35.1", "import": import});
    let image = |namespace| {
        object(
            "refit.dev/v1beta1",
            "NodeImage",
            namespace,
            "node",
            spec.clone(),
        )
    };
    let blue = estate.seen_by(BLUE).await?;
    let is_refused = async || {
        Ok(format!("{:?}", blue.apply(&image("blue")).await).contains("Only the platform may"))
    };
    estate
        .wait_until(
            "the policy to refuse the namespace's owner",
            LIMIT,
            is_refused,
        )
        .await?;
    assert!(blue.get("NodeImage", "platform/node").await.is_err());

    estate
        .seen_by(PLATFORM)
        .await?
        .apply(&image("platform"))
        .await?;
    ready_reason(&estate, "NodeImage", "platform/node", "NoLogin").await?;
    let listed = estate
        .run(PLATFORM, "image prune -n platform --dry-run")
        .await?;
    assert_eq!(listed.code, Some(0), "{listed:?}");
    let partial = estate
        .run(GREEN, "image prune -n platform east --yes")
        .await?;
    assert!(partial.stderr.contains("nothing is deleted"), "{partial:?}");
    estate.0.finish()
}
