//! Images and instances, with the checks of the service's protobuf definitions.

use std::time::Instant;

use serde_json::{Value, json};
use wiremock::Request;

use super::{
    ALREADY_EXISTS, Cloud, Disk, Effect, FAILED_PRECONDITION, FOLDER, INVALID_ARGUMENT, Image,
    Instance, NOT_FOUND, Operation, PERMISSION_DENIED, RESOURCE_EXHAUSTED, SUBNETS, is_label,
    is_name, resource_id, status,
};
use crate::fake::{
    Answer, Size, TEMPLATE_SIZE,
    wire::{header, lease, query},
};

const OPEN_OPERATIONS: usize = 15;
const CREATE_FIELDS: &str = "folderId name description labels zoneId platformId resourcesSpec metadata metadataOptions \
                             bootDiskSpec secondaryDiskSpecs networkInterfaceSpecs hostname schedulingPolicy \
                             serviceAccountId networkSettings placementPolicy";

fn require(holds: bool, field: &str) -> Result<(), Answer> {
    if holds {
        Ok(())
    } else {
        Err(status(
            INVALID_ARGUMENT,
            &format!("Request validation error: {field} is invalid"),
        ))
    }
}

fn in_folder(folder: &str) -> Result<(), Answer> {
    if folder == FOLDER {
        Ok(())
    } else {
        Err(status(PERMISSION_DENIED, "Permission denied"))
    }
}

/// A 64-bit integer may be a number or text.
fn integer(value: &Value) -> u64 {
    value
        .as_u64()
        .or_else(|| value.as_str()?.parse().ok())
        .unwrap_or(0)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), value))
}

fn validate(spec: &Value) -> Result<Size, Answer> {
    entries(spec).try_for_each(|(key, _)| {
        require(CREATE_FIELDS.split(' ').any(|known| known == key), key)
    })?;
    in_folder(text(&spec["folderId"]))?;
    for field in ["name", "hostname"] {
        require(spec[field].is_null() || is_name(text(&spec[field])), field)?;
    }
    require(
        text(&spec["description"]).chars().count() <= 256,
        "description",
    )?;
    require(
        entries(&spec["labels"]).all(|(key, value)| is_label(key) && is_label(text(value))),
        "labels",
    )?;
    require(
        entries(&spec["metadata"]).all(|(_, value)| text(value).len() <= 256 << 10),
        "metadata",
    )?;
    require(
        ["standard-v1", "standard-v2", "standard-v3"].contains(&text(&spec["platformId"])),
        "platform_id",
    )?;
    let (resources, disk) = (&spec["resourcesSpec"], &spec["bootDiskSpec"]["diskSpec"]);
    let (cpus, memory, bytes) = (
        integer(&resources["cores"]),
        integer(&resources["memory"]),
        integer(&disk["size"]),
    );
    require(
        (2..=80).contains(&cpus) && cpus.is_multiple_of(2),
        "resources_spec.cores",
    )?;
    require(
        (1..=256 << 30).contains(&memory) && memory.is_multiple_of(512 << 20),
        "resources_spec.memory",
    )?;
    require(
        [0, 5, 20, 50, 100].contains(&integer(&resources["coreFraction"])),
        "resources_spec.core_fraction",
    )?;
    require(
        (TEMPLATE_SIZE.disk_gib << 30..=4 << 40).contains(&bytes),
        "boot_disk_spec.disk_spec.size",
    )?;
    require(
        ["", "network-hdd", "network-ssd"].contains(&text(&disk["typeId"])),
        "boot_disk_spec.disk_spec.type_id",
    )?;
    Ok(Size {
        cpus,
        memory_mib: memory >> 20,
        disk_gib: bytes >> 30,
    })
}

impl Cloud {
    pub(super) fn compute(&mut self, request: &Request, path: &[&str]) -> Result<Answer, Answer> {
        if request.method != "GET" {
            return self.change(request, path);
        }
        if let ["placementGroups", rest @ ..] = path {
            return self.read_placement(request, rest);
        }
        in_folder(&query(request, "folderId"))?;
        match path {
            ["images"] => self.page(
                request,
                "images",
                self.images.iter().map(Image::json).collect(),
            ),
            ["instances"] => {
                let filter = query(request, "filter");
                let name = filter
                    .strip_prefix("name=\"")
                    .and_then(|rest| rest.strip_suffix('"'));
                require(filter.is_empty() || name.is_some_and(is_name), "filter")?;
                let found = self
                    .instances
                    .iter()
                    .filter(|instance| name.is_none_or(|name| instance.name == name));
                self.page(
                    request,
                    "instances",
                    found.map(|instance| self.instance_json(instance)).collect(),
                )
            }
            _ => Err(status(NOT_FOUND, "Not found")),
        }
    }

    fn instance_json(&self, instance: &Instance) -> Value {
        let interfaces = instance.addresses.iter().enumerate().map(|(index, address)| {
            let mut primary = json!({"address": address});
            if instance.spec["networkInterfaceSpecs"][index]["primaryV4AddressSpec"]["oneToOneNatSpec"].is_object() {
                primary["oneToOneNat"] = json!({"address": "203.0.113.7", "ipVersion": "IPV4"});
            }
            let subnet = &instance.spec["networkInterfaceSpecs"][index]["subnetId"];
            json!({"index": index.to_string(), "subnetId": subnet, "primaryV4Address": primary})
        });
        let disks = self
            .disks
            .iter()
            .filter(|disk| !disk.is_boot && disk.instance.as_ref() == Some(&instance.id));
        let mut body = json!({
            "id": instance.id,
            "name": instance.name,
            "status": instance.status,
            "labels": instance.spec["labels"],
            "networkInterfaces": interfaces.collect::<Value>(),
            "secondaryDisks": disks.map(|disk| json!({"diskId": disk.id, "autoDelete": disk.auto_delete, "deviceName": disk.device_name})).collect::<Value>(),
        });
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
        }
        body
    }

    pub(super) fn change(&mut self, request: &Request, path: &[&str]) -> Result<Answer, Answer> {
        let key = header(request, "idempotency-key");
        require(
            key.is_empty() || uuid::Uuid::parse_str(key).is_ok(),
            "Idempotency-Key",
        )?;
        if let Some(&index) = self.keys.get(key).filter(|_| !key.is_empty()) {
            return Ok(self.operations[index].answer());
        }
        if self
            .operations
            .iter()
            .filter(|operation| !operation.done)
            .count()
            >= OPEN_OPERATIONS
        {
            self.switches.busy_refusals += 1;
            return Err(status(
                RESOURCE_EXHAUSTED,
                "The limit on maximum number of active operations has exceeded.",
            ));
        }
        let body: Value = request.body_json().unwrap_or_default();
        let (instance, effect) = match (request.method.as_str(), path) {
            ("POST", ["instances"]) => self.create(body)?,
            ("POST", ["targetGroups", call]) => (String::new(), self.retarget(call, &body)?),
            ("POST", ["placementGroups"]) => (String::new(), self.add_placement_group(&body)?),
            ("DELETE", ["placementGroups", id]) => {
                (String::new(), self.delete_placement_group(id)?)
            }
            (method, ["instances", target]) => {
                let (id, action) = target.split_once(':').unwrap_or((target, ""));
                (id.to_owned(), self.act(method, id, action, &body)?)
            }
            _ => return Err(status(NOT_FOUND, "Not found")),
        };
        let operation = Operation {
            id: resource_id("fv4"),
            instance,
            started: Instant::now(),
            effect,
            done: false,
        };
        let answer = operation.answer();
        self.keys.insert(key.into(), self.operations.len());
        self.operations.push(operation);
        Ok(answer)
    }

    fn act(
        &mut self,
        method: &str,
        id: &str,
        action: &str,
        body: &Value,
    ) -> Result<Effect, Answer> {
        let instance = self.instances.iter_mut().find(|instance| instance.id == id);
        let instance =
            instance.ok_or_else(|| status(NOT_FOUND, &format!("Instance {id} not found")))?;
        let (next, effect) = match (method, action, instance.status) {
            ("DELETE", "", "RUNNING" | "STOPPED" | "ERROR") => ("DELETING", Effect::Delete),
            ("POST", "start", "STOPPED") => ("STARTING", Effect::Run),
            ("POST", "detachDisk", now @ ("RUNNING" | "STOPPED")) => {
                require(
                    self.disks
                        .iter()
                        .any(|disk| body["diskId"] == disk.id && !disk.is_boot),
                    "disk_id",
                )?;
                (now, Effect::Detach(text(&body["diskId"]).into()))
            }
            (_, _, now) => {
                return Err(status(
                    FAILED_PRECONDITION,
                    &format!("Instance {id} is in invalid state {now}"),
                ));
            }
        };
        instance.status = next;
        Ok(effect)
    }

    fn create(&mut self, spec: Value) -> Result<(String, Effect), Answer> {
        let (size, name) = (validate(&spec)?, text(&spec["name"]).to_owned());
        let image = self
            .images
            .iter()
            .find(|image| spec["bootDiskSpec"]["diskSpec"]["imageId"] == image.id);
        let image = image
            .ok_or_else(|| status(NOT_FOUND, "Image not found"))?
            .name
            .clone();
        if self.instances.iter().any(|instance| instance.name == name) {
            return Err(status(
                ALREADY_EXISTS,
                &format!("Instance with name {name} already exists"),
            ));
        }
        if self.switches.is_full(self.instances.len()) {
            return Err(status(
                RESOURCE_EXHAUSTED,
                "Quota limit compute.instances.count exceeded",
            ));
        }
        self.check_placement(&spec)?;
        let mut addresses = Vec::new();
        for interface in spec["networkInterfaceSpecs"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let subnet = SUBNETS
                .iter()
                .position(|(id, _)| interface["subnetId"] == *id);
            let subnet = subnet.ok_or_else(|| status(NOT_FOUND, "Subnet not found"))?;
            require(
                spec["zoneId"] == SUBNETS[subnet].1,
                "the zone of the subnet",
            )?;
            require(
                interface["primaryV4AddressSpec"].is_object(),
                "primary_v4_address_spec",
            )?;
            self.leases += 1;
            let fixed = interface["primaryV4AddressSpec"]["address"].as_str();
            let address = fixed.map_or_else(|| lease(subnet, self.leases).1, str::to_owned);
            require(
                address.starts_with(&format!("10.{subnet}.")),
                "primary_v4_address_spec.address",
            )?;
            addresses.push(address);
        }
        require(!addresses.is_empty(), "network_interface_specs")?;

        let (id, auto_delete) = (
            resource_id("fhm"),
            spec["bootDiskSpec"]["autoDelete"] == true,
        );
        let (disk, instance) = (resource_id("fhm"), Some(id.clone()));
        self.disks.push(Disk {
            id: disk.clone(),
            name: disk,
            instance,
            is_boot: true,
            device_name: String::new(),
            gib: size.disk_gib,
            auto_delete,
        });
        for disk in spec["secondaryDiskSpecs"].as_array().into_iter().flatten() {
            self.disks.push(Disk {
                id: resource_id("fhm"),
                name: resource_id("disk"),
                instance: Some(id.clone()),
                is_boot: false,
                device_name: text(&disk["deviceName"]).into(),
                gib: integer(&disk["diskSpec"]["size"]) >> 30,
                auto_delete: disk["autoDelete"] == true,
            });
        }
        self.instances.push(Instance {
            id: id.clone(),
            name,
            image,
            status: "PROVISIONING",
            size,
            addresses,
            spec,
        });
        Ok((
            id,
            self.switches
                .fail_next_create
                .take()
                .map_or(Effect::Run, Effect::Fail),
        ))
    }
}
