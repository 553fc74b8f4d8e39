//! Reads an `oid` as the large object that it names. One that names none is read as its number.

use concord_canon::{ColumnType, Kind, Quirk};

/// What is read in place of the number of a large object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LargeObjectAs {
    /// Text with the MD5 of its content.
    Digest,
    /// The same after its number, which keeps a key unique.
    NumberAndDigest,
    Bytes,
}

impl LargeObjectAs {
    /// The type that makes a column be read in this way, if it is an `oid`.
    pub fn retype(self, ty: &ColumnType) -> Option<ColumnType> {
        let (kind, quirk) = match self {
            Self::Digest => (Kind::TEXT, None),
            Self::NumberAndDigest => (Kind::TEXT, Some(Quirk::LargeObjectId)),
            Self::Bytes => (Kind::Binary { length: None }, None),
        };
        let is_oid = ty.native == "oid" && ty.kind.is_whole();
        is_oid.then(|| ColumnType { quirk, ..ColumnType::new(kind, "oid") })
    }

    /// The way to read a type that [`Self::retype`] made.
    pub(super) fn from_type(ty: &ColumnType) -> Option<Self> {
        match (ty.native.as_str(), ty.kind, ty.quirk) {
            ("oid", Kind::Text { .. }, None) => Some(Self::Digest),
            ("oid", Kind::Text { .. }, Some(_)) => Some(Self::NumberAndDigest),
            ("oid", Kind::Binary { .. }, _) => Some(Self::Bytes),
            _ => None,
        }
    }

    /// `lo_get` raises an error for a number that names nothing. The catalog's columns get aliases
    /// so that they cannot shadow `column`.
    pub(super) fn operand(self, column: &str) -> String {
        let exists = format!(
            "EXISTS (SELECT FROM pg_catalog.pg_largeobject_metadata \
             concord_lo(concord_oid, concord_owner, concord_acl) WHERE concord_oid = {column})"
        );
        let digest = format!("'large object with MD5 ' || md5(lo_get({column}))");
        let number = format!("{column}::text");
        let (named, unnamed) = match self {
            Self::Digest => (digest, number),
            Self::NumberAndDigest => (format!("{number} || ': ' || {digest}"), number),
            Self::Bytes => (
                format!("lo_get({column})"),
                format!("convert_to('no large object ' || {number}, 'UTF8')"),
            ),
        };
        format!("(CASE WHEN {exists} THEN {named} ELSE {unnamed} END)")
    }
}
