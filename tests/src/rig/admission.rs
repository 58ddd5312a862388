//! A test's own admission policies, and the wait of up to a second in which the API server loads a change to any.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::PostParams};
use serde_json::{Value, json};

use super::{Management, api_server::START_LIMIT};

const POLICY: &str = "ValidatingAdmissionPolicy";
const BINDING: &str = "ValidatingAdmissionPolicyBinding";

impl Management {
    /// Applies a validating policy with this spec, and a binding of the same name that denies.
    pub async fn enforce_policy(&self, name: &str, policy: Value) -> Result<()> {
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        for (kind, spec) in [(POLICY, policy), (BINDING, binding)] {
            let version = "admissionregistration.k8s.io/v1";
            let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
            self.apply(&object).await?;
        }
        Ok(())
    }

    /// Returns once each earlier change to a validating policy or its binding is in force. The API server
    /// loads them in order, so a marker policy that refuses shows that.
    pub async fn await_policies(&self) -> Result<()> {
        let name = format!("marker-{}", fastrand::u64(..));
        let rule = json!({
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
            "resources": ["configmaps"], "resourceNames": [name],
        });
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
        self.enforce_policy(&name, policy).await?;

        let maps = Api::<ConfigMap>::namespaced(self.client(), "kube-system");
        let map = serde_json::from_value(json!({"metadata": {"name": name}}))?;
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        let is_refused = async || match maps.create(&dry_run, &map).await {
            Ok(_) => Ok(false),
            Err(kube::Error::Api(status)) if status.message.contains(POLICY) => Ok(true),
            Err(error) => Err(error.into()),
        };
        self.wait_until("the policies to be in force", START_LIMIT, is_refused)
            .await?;
        self.delete(BINDING, &name).await?;
        self.delete(POLICY, &name).await
    }
}
