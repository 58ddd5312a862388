//! Where does this group stand, and what is its next move? [`assess`] names the state, and [`next`]
//! picks the move. docs/concepts/architecture.md draws the states.

mod assess;
pub(crate) mod canary;
pub(crate) mod clock;
mod course;
pub(crate) mod evidence;
mod failure;
pub(crate) mod in_place;
mod progress;
pub(crate) mod quorum;
mod state;
mod waiting;

pub(crate) use assess::{Assessment, assess};
pub(crate) use course::{Correction, Course, TakeBack, can_go_back_for_free};
pub(crate) use state::{Grip, Move, Release, next};
