//! The two sides of a comparison.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// Which side: the original, or its copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Source,
    Target,
}

pub const SOURCE: Role = Role::Source;
pub const TARGET: Role = Role::Target;

/// One thing for each side, the source's first. A [`Role`] picks one: `rows[SOURCE]`.
pub type PerSide<T> = [T; 2];

impl Role {
    pub const BOTH: PerSide<Self> = [SOURCE, TARGET];

    pub fn other(self) -> Self {
        [TARGET, SOURCE][self]
    }

    pub fn name(self) -> &'static str {
        ["source", "target"][self]
    }
}

impl<T> Index<Role> for PerSide<T> {
    type Output = T;

    #[inline]
    fn index(&self, role: Role) -> &T {
        &self[role as usize]
    }
}

impl<T> IndexMut<Role> for PerSide<T> {
    #[inline]
    fn index_mut(&mut self, role: Role) -> &mut T {
        &mut self[role as usize]
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
