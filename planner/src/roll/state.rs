//! The states of a group, and the one move that each calls for.

use super::{
    canary::Trial,
    course::{Correction, TakeBack},
};

pub enum RollState<'a> {
    /// No roll runs.
    Resting,
    /// Someone else has started a rollout. The guard keeps the old nodes until Refit has adopted it.
    Guarding,
    /// Someone has pointed the group elsewhere in the middle of a roll.
    Diverted,
    /// Someone has undone the patch of a roll in place. Upgraded nodes cannot go back with it.
    PutBack,
    /// The control plane has moved to another minor during the roll, so Cluster API can add no node
    /// to it. The guard takes over until the group's own step.
    Overtaken,
    /// No node of the new revision is proven yet.
    AwaitingFirst,
    /// The first new node is on trial as a canary.
    Soaking(Trial<'a>),
    /// The revision is proven, and old nodes go as new ones pass.
    Replacing,
    /// Every node has arrived.
    Finishing,
    /// Nothing is at fault, and the roll resumes by itself: it is suspended, outside its window, or
    /// without evidence.
    Stopped { has_proof: bool },
    /// Something speaks against the new revision.
    Failed { has_proof: bool },
    /// The roll is to aim at another template or version.
    Correcting(Correction<'a>),
    /// The group is to get back what it had.
    Reverting(TakeBack),
}

/// Which of the nodes that the cluster relies on may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Nothing,
    /// One, and only where no new node can be made otherwise.
    FirstIfNoRoom,
    /// One for each new node that is proven.
    AsProven,
}

/// How firmly a running roll is held.
#[derive(Clone, Copy, Debug)]
pub struct Grip {
    pub release: Release,
    /// No further Machine is to be made of a revision that nothing vouches for.
    pub limits_growth: bool,
    /// A health check is to leave the new Machines alone: another would fail as well.
    pub stops_remediation: bool,
}

pub enum Move<'a> {
    /// Keep the guard up.
    Guard,
    /// Record the group's present spec as the aim of a roll that is not Refit's own.
    Adopt,
    /// Make the roll's patch again.
    Repeat,
    Hold(Grip),
    /// Keep every old node, and run the canary's trial.
    Try(Trial<'a>, Grip),
    Finish,
    Correct(Correction<'a>),
    Revert(TakeBack),
}

impl RollState<'_> {
    /// The same roll, while it may release no old node.
    pub fn stopped(self) -> Self {
        match self {
            Self::AwaitingFirst => Self::Stopped { has_proof: false },
            Self::Soaking(_) | Self::Replacing => Self::Stopped { has_proof: true },
            other => other,
        }
    }
}

pub fn next(state: RollState<'_>) -> Move<'_> {
    let closed = Grip {
        release: Release::Nothing,
        limits_growth: false,
        stops_remediation: false,
    };
    match state {
        RollState::Resting => Move::Guard,
        RollState::Guarding | RollState::Diverted => Move::Adopt,
        RollState::PutBack => Move::Repeat,
        RollState::AwaitingFirst => Move::Hold(Grip {
            release: Release::FirstIfNoRoom,
            limits_growth: true,
            ..closed
        }),
        RollState::Soaking(trial) => Move::Try(trial, closed),
        RollState::Replacing => Move::Hold(Grip {
            release: Release::AsProven,
            ..closed
        }),
        RollState::Finishing | RollState::Overtaken => Move::Finish,
        RollState::Stopped { has_proof } => Move::Hold(Grip {
            limits_growth: !has_proof,
            ..closed
        }),
        RollState::Failed { has_proof } => Move::Hold(Grip {
            limits_growth: !has_proof,
            stops_remediation: !has_proof,
            ..closed
        }),
        RollState::Correcting(correction) => Move::Correct(correction),
        RollState::Reverting(take_back) => Move::Revert(take_back),
    }
}
