//! Compares PostgreSQL's `oid` columns by the large objects that they name.

use concord_canon::{Kind, PerSide, Quirk, Role};
use concord_dialects::postgres::LargeObjectAs;

use super::{Columns, Key};
use crate::side::Side;

/// Retypes the `oid` columns of each pair in which either side's database has large objects.
pub fn read_by_content(sides: &mut PerSide<Side>, columns: &Columns, key: &Key) {
    for (index, pair) in columns.pairs.iter().enumerate() {
        let parts = sides.iter().flat_map(|side| &side.parts);
        let types: Vec<_> = parts.map(|part| &part.column(pair.columns[part.role]).ty).collect();
        if types.iter().all(|ty| ty.quirk != Some(Quirk::LargeObjectId)) {
            continue;
        }
        let reading = if key.pairs.contains(&index) {
            LargeObjectAs::NumberAndDigest
        } else if types.iter().any(|ty| matches!(ty.kind, Kind::Binary { .. })) {
            LargeObjectAs::Bytes
        } else {
            LargeObjectAs::Digest
        };
        for role in Role::BOTH {
            for part in sides[role].parts.iter_mut().filter(|part| part.remote().is_some()) {
                if let Some(ty) = reading.retype(&part.column(pair.columns[role]).ty) {
                    part.retype(pair.columns[role], ty);
                }
            }
        }
    }
}
