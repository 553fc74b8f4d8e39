//! The children of Arrow's lists, maps and structs, whichever of those a type is.

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::{DataType, FieldRef};
use concord_error::{Result, error};

/// The fields directly within a type. A map has one, the struct of its keys and values.
pub fn child_fields(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => std::slice::from_ref(item),
        _ => &[],
    }
}

/// The same type around other fields, of which there are as many as [`child_fields`] gave.
pub fn with_child_fields(data_type: &DataType, fields: Vec<FieldRef>) -> DataType {
    match (data_type, fields.first().cloned()) {
        (DataType::Struct(_), _) => DataType::Struct(fields.into()),
        (DataType::List(_), Some(item)) => DataType::List(item),
        (DataType::LargeList(_), Some(item)) => DataType::LargeList(item),
        (DataType::ListView(_), Some(item)) => DataType::ListView(item),
        (DataType::LargeListView(_), Some(item)) => DataType::LargeListView(item),
        (DataType::FixedSizeList(_, size), Some(item)) => DataType::FixedSizeList(item, *size),
        (DataType::Map(_, is_sorted), Some(entries)) => DataType::Map(entries, *is_sorted),
        (other, _) => other.clone(),
    }
}

/// Replaces each child of an array, and its field. `change` gets the child's position.
pub fn map_children(
    array: &ArrayRef,
    change: impl Fn(usize, ArrayRef) -> Result<(FieldRef, ArrayRef)>,
) -> Result<ArrayRef> {
    let data = array.to_data();
    let mut fields = Vec::new();
    let mut children = Vec::new();
    for (position, child) in data.child_data().iter().enumerate() {
        let (field, child) = change(position, make_array(child.clone()))?;
        fields.push(field);
        children.push(child.to_data());
    }
    let data_type = with_child_fields(array.data_type(), fields);
    let rebuilt = data.into_builder().data_type(data_type).child_data(children).build();
    rebuilt.map(make_array).map_err(|cause| error!(InvalidData, "{cause}"))
}
