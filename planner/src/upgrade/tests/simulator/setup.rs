//! A random cluster, with any backend and any of the features.

use fastrand::Rng;
use refit_crds::{
    roll::Pace,
    upgrade::{Approval, NodeAgent, OnFailure, TemplateRefresh, WorkerPath},
};
use serde_json::{Map, json};

use crate::{
    cluster::Rollout,
    upgrade::tests::world::{World, amount},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Replacing,
    /// The first worker group is a MachinePool.
    Pool,
    /// The first worker group has the OnDelete strategy.
    OnDelete,
    Topology,
    InPlace,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Canary,
    Handoff,
    Approval,
    Window,
    Revert,
    SideBySide,
    Spares,
    EveryMinor,
    AutomaticRefresh,
    Tasks,
    Backups,
    AddOn,
    /// One that moves after the control plane.
    LateAddOn,
}

/// What an image turns out to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quality {
    Good,
    WrongKubelet,
    Dead,
    /// Its workers are not Ready, and its control plane nodes have no pods.
    Sick,
    /// Its Nodes are not Ready, although their pods run.
    NeverReady,
}

#[derive(Clone, Debug)]
pub struct GroupSetup {
    pub name: &'static str,
    pub replicas: u32,
    pub surge: &'static str,
    pub budget: &'static str,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub backend: Backend,
    pub groups: Vec<GroupSetup>,
    pub first: u64,
    pub last: u64,
    pub features: Vec<Feature>,
    /// Of the image for each minor after the first.
    pub qualities: Vec<Quality>,
}

pub fn version(minor: u64) -> String {
    format!("v1.{minor}.1")
}

impl Quality {
    pub fn random(rng: &mut Rng) -> Self {
        let bad = [Self::WrongKubelet, Self::Dead, Self::Sick, Self::NeverReady];
        bad.get(rng.usize(..7)).copied().unwrap_or(Self::Good)
    }

    /// Puts such an image on the platform, and gives its name.
    pub fn upload(self, world: &mut World, minor: u64) -> String {
        let image = format!("{self:?}-{}", version(minor));
        let kubelet = match self {
            Self::WrongKubelet => Some(version(minor - 1)),
            Self::Dead => None,
            Self::Good | Self::Sick | Self::NeverReady => Some(version(minor)),
        };
        world.images.insert(image.clone(), kubelet);
        world
            .sick
            .extend((self == Self::Sick).then(|| image.clone()));
        world
            .unready
            .extend((self == Self::NeverReady).then(|| image.clone()));
        image
    }
}

impl GroupSetup {
    /// With Cluster API's default pace.
    pub fn new(name: &'static str, replicas: u32) -> Self {
        Self {
            name,
            replicas,
            surge: "1",
            budget: "0",
        }
    }

    /// As the user's files have it.
    pub fn pace(&self) -> Pace {
        Pace {
            max_surge: amount(self.surge),
            max_unavailable: amount(self.budget),
        }
    }
}

impl Setup {
    pub fn random(rng: &mut Rng) -> Self {
        use {Backend::*, Feature::*};
        let backend = rng
            .choice([
                Replacing, Replacing, Replacing, Pool, OnDelete, Topology, InPlace,
            ])
            .unwrap();
        let (replicas, surge) = rng
            .choice([(1, "1"), (1, "1"), (3, "1"), (3, "1"), (3, "0"), (5, "1")])
            .unwrap();
        let mut groups = vec![GroupSetup {
            name: "cp",
            replicas,
            surge,
            budget: "0",
        }];
        for name in &["a", "b"][..rng.usize(1..=2)] {
            let paces = [
                ("1", "0"),
                ("1", "0"),
                ("2", "0"),
                ("1", "1"),
                ("25%", "50%"),
                ("0", "1"),
                ("0", "50%"),
            ];
            let (surge, budget) = rng.choice(paces).unwrap();
            groups.push(GroupSetup {
                name,
                replicas: rng.u32(..=4),
                surge,
                budget,
            });
        }
        let all = [
            Canary,
            Handoff,
            Approval,
            Window,
            Revert,
            SideBySide,
            Spares,
            EveryMinor,
            AutomaticRefresh,
        ];
        let first = rng.u64(33..=35);
        let last = first + rng.u64(1..=2);
        let mut setup = Self {
            backend,
            groups,
            first,
            last,
            features: all.into_iter().filter(|_| rng.u32(..4) == 0).collect(),
            qualities: (first..last).map(|_| Quality::random(rng)).collect(),
        };
        let around = [Tasks, Backups, rng.choice([AddOn, LateAddOn]).unwrap()];
        setup
            .features
            .extend(around.into_iter().filter(|_| rng.u32(..4) == 0));
        setup
    }

    pub fn build(&self) -> World {
        let start = version(self.first);
        let groups: Vec<_> = self
            .groups
            .iter()
            .map(|group| (group.name, group.replicas, &*start))
            .collect();
        let mut world = World::new(&groups);
        self.groups
            .iter()
            .for_each(|group| world.group(group.name).pace = group.pace());
        world.map(&start, &format!("kube-{start}"));
        for (minor, quality) in (self.first + 1..).zip(&self.qualities) {
            let image = quality.upload(&mut world, minor);
            world.map(&version(minor), &image);
        }
        self.features
            .iter()
            .for_each(|feature| feature.turn_on(&mut world));
        match self.backend {
            Backend::Replacing => {}
            Backend::Pool => world.make_pool("a"),
            Backend::OnDelete => world.group("a").rollout = Rollout::OnDelete,
            Backend::Topology => world.make_topology(),
            Backend::InPlace => {
                let versions: Vec<_> = (self.first..=self.last).map(version).collect();
                world.go_in_place(&versions.iter().map(String::as_str).collect::<Vec<_>>());
            }
        }
        world.configure("true");
        world.finish();
        world.aim(&format!("1.{}", self.last));
        world
    }
}

impl Feature {
    fn turn_on(self, world: &mut World) {
        let gate = json!({"name": "smoke", "namespace": "qa", "job": {"template": {"spec": {}}}});
        let canary = json!({"soakSeconds": 5, "gates": [gate]});
        let windows =
            json!([{"start": "00:00", "end": "00:30"}, {"start": "01:00", "end": "12:00"}]);
        let spec = &mut world.upgrade.spec;
        match self {
            Self::Canary => spec.canary = serde_json::from_value(canary).unwrap(),
            Self::Handoff => spec.node_agent = Some(NodeAgent::default()),
            Self::Approval => spec.approval = Approval::Manual,
            Self::Window => spec.windows = serde_json::from_value(windows).unwrap(),
            Self::Revert => spec.on_failure = OnFailure::Revert,
            Self::SideBySide => spec.max_concurrent_groups = Some(2),
            Self::EveryMinor => spec.worker_path = WorkerPath::EveryMinor,
            Self::AutomaticRefresh => spec.template_refresh = TemplateRefresh::Automatic,
            Self::Tasks => {
                world.add_tasks(&["BeforeUpgrade", "BeforeStep", "AfterStep", "AfterUpgrade"])
            }
            Self::Backups => world.add_store(),
            Self::AddOn | Self::LateAddOn => {
                let chart = |minor: u64| format!("{minor}.0.0");
                let versions: Map<_, _> = (33..=37)
                    .map(|it| (format!("1.{it}"), chart(it).into()))
                    .collect();
                let when = (self == Self::LateAddOn).then_some("AfterControlPlane");
                let present = chart(world.snapshot.control_plane.version.minor().minor);
                world.add_add_on(
                    "ours",
                    &present,
                    json!({"versions": versions, "when": when}),
                );
            }
            Self::Spares => {
                spec.spares = Some(2);
                world.snapshot.provider.as_mut().unwrap().spec.type_ = "vsphere".into();
            }
        }
    }
}
