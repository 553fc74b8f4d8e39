//! Describes, for the OpenAPI document, a type that is two others side by side.

use utoipa::PartialSchema;
use utoipa::openapi::{RefOr, Schema};

/// One object with the members of two structs, as `#[serde(flatten)]` writes them. It has the
/// description of the first.
///
/// A derived schema would be an `allOf` of two named parts, which shows clients a division that the
/// JSON does not have.
pub fn flattened<First: PartialSchema, Second: PartialSchema>() -> RefOr<Schema> {
    let mut schema = First::schema();
    if let RefOr::T(Schema::Object(first)) = &mut schema
        && let RefOr::T(Schema::Object(second)) = Second::schema()
    {
        first.properties.extend(second.properties);
        first.required.extend(second.required);
    }
    schema
}
