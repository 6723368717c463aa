//! The jobs that a model can be given.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Deserializer, Serialize};
use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Agent,
    Caller,
    Judge,
    Author,
}

/// A value for each role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ByRole<T>([T; Role::ALL.len()]);

impl Role {
    pub const ALL: &[Self] = Self::VARIANTS;
    /// Those that have a part in a conversation or its verdict.
    pub const IN_PLAY: &[Self] = &[Self::Agent, Self::Caller, Self::Judge];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl<T> ByRole<T> {
    pub fn from_fn(mut value: impl FnMut(Role) -> T) -> Self {
        Self(std::array::from_fn(|at| value(Role::ALL[at])))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<Role> for ByRole<T> {
    type Output = T;

    fn index(&self, role: Role) -> &T {
        &self.0[role as usize]
    }
}

impl<T> IndexMut<Role> for ByRole<T> {
    fn index_mut(&mut self, role: Role) -> &mut T {
        &mut self.0[role as usize]
    }
}

/// What was stored before a role was added has no value for it.
impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for ByRole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut stored = Vec::deserialize(deserializer)?.into_iter();
        Ok(Self::from_fn(|_| stored.next().unwrap_or_default()))
    }
}
