//! Which of the reasons for an unfinished reply are worth another attempt.

use crate::formats::Unfinished;
use crate::provider::failure::Failure;

impl From<Unfinished> for Failure {
    fn from(unfinished: Unfinished) -> Self {
        match unfinished {
            Unfinished::BrokenOff(reason) => Self::broke_off(&reason),
            lasting => Self::Lasting(lasting.to_string()),
        }
    }
}
