//! Target groups of both kinds of load balancer, and placement groups.

use serde_json::{Value, json};
use wiremock::Request;

use super::{
    ALREADY_EXISTS, Cloud, Effect, FAILED_PRECONDITION, FOLDER, INVALID_ARGUMENT, Instance,
    NOT_FOUND, RESOURCE_EXHAUSTED, SUBNETS, is_name, resource_id, status,
};
use crate::fake::{Answer, wire::query};

/// In one zone.
const SPREAD_LIMIT: usize = 5;

impl Cloud {
    /// Each service knows only the groups whose ids start with its `prefix`.
    pub(super) fn balancer(
        &mut self,
        request: &Request,
        prefix: &str,
        path: &[&str],
    ) -> Result<Answer, Answer> {
        match path {
            ["targetGroups", id] if id.starts_with(prefix) && request.method == "GET" => {
                let mut group = json!({"id": id});
                if !self.targets(id)?.is_empty() {
                    group["targets"] = json!(self.targets(id)?);
                }
                Ok(Answer::json(200, group))
            }
            ["targetGroups", id] if id.starts_with(prefix) => self.change(request, path),
            _ => Err(status(NOT_FOUND, "Target group not found")),
        }
    }

    fn targets(&self, group: &str) -> Result<&Vec<Value>, Answer> {
        let missing = || status(NOT_FOUND, &format!("Target group {group} not found"));
        self.target_groups.get(group).ok_or_else(missing)
    }

    pub(super) fn retarget(&self, call: &str, body: &Value) -> Result<Effect, Answer> {
        let (group, action) = call.split_once(':').unwrap_or((call, ""));
        let address = if group.starts_with("ds7") {
            "ipAddress"
        } else {
            "address"
        };
        let mut targets = self.targets(group)?.clone();
        for target in body["targets"].as_array().into_iter().flatten() {
            let is_valid = SUBNETS.iter().any(|(id, _)| target["subnetId"] == *id)
                && target[address].is_string();
            match (action, targets.contains(target)) {
                ("addTargets", false) if is_valid => targets.push(target.clone()),
                ("removeTargets", true) => targets.retain(|other| other != target),
                _ => return Err(status(INVALID_ARGUMENT, "Invalid target")),
            }
        }
        Ok(Effect::Targets(group.into(), targets))
    }

    pub(super) fn placed_in(&self, group: &str) -> impl Iterator<Item = &Instance> {
        self.instances
            .iter()
            .filter(move |instance| instance.spec["placementPolicy"]["placementGroupId"] == group)
    }

    pub(super) fn read_placement(
        &self,
        request: &Request,
        path: &[&str],
    ) -> Result<Answer, Answer> {
        if let [id, "instances"] = path {
            let members = self
                .placed_in(id)
                .map(|instance| json!({"id": instance.id}));
            return self.page(request, "instances", members.collect());
        }
        let (filter, groups) = (query(request, "filter"), self.placement_groups.iter());
        let found =
            groups.filter(|(_, name)| filter.is_empty() || filter == format!("name=\"{name}\""));
        self.page(
            request,
            "placementGroups",
            found
                .map(|(id, name)| json!({"id": id, "name": name}))
                .collect(),
        )
    }

    pub(super) fn add_placement_group(&mut self, body: &Value) -> Result<Effect, Answer> {
        let name = body["name"].as_str().unwrap_or_default();
        if !is_name(name)
            || body["folderId"] != FOLDER
            || !body["spreadPlacementStrategy"].is_object()
        {
            return Err(status(INVALID_ARGUMENT, "Request validation error"));
        }
        if self.placement_groups.values().any(|taken| taken == name) {
            return Err(status(ALREADY_EXISTS, "Placement group already exists"));
        }
        self.placement_groups
            .insert(resource_id("fd8"), name.into());
        Ok(Effect::Nothing)
    }

    pub(super) fn delete_placement_group(&mut self, id: &str) -> Result<Effect, Answer> {
        if self.placed_in(id).next().is_some() {
            return Err(status(FAILED_PRECONDITION, "Placement group is not empty"));
        }
        let removed = self.placement_groups.remove(id);
        removed
            .map(|_| Effect::Nothing)
            .ok_or_else(|| status(NOT_FOUND, "Placement group not found"))
    }

    pub(super) fn check_placement(&self, spec: &Value) -> Result<(), Answer> {
        let group = spec["placementPolicy"]["placementGroupId"]
            .as_str()
            .unwrap_or_default();
        let in_zone = self
            .placed_in(group)
            .filter(|other| other.spec["zoneId"] == spec["zoneId"]);
        match in_zone.count() < SPREAD_LIMIT {
            true => Ok(()),
            false => Err(status(
                RESOURCE_EXHAUSTED,
                "Quota limit for instances in a placement group exceeded",
            )),
        }
    }
}
