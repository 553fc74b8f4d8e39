//! What the values of a type mean, where its [`Kind`] only tells how they arrive.

use serde::{Deserialize, Serialize};

use crate::{ColumnType, Form, Kind, PerSide};

/// The meaning of values that arrive as text, JSON or bytes. A check compares by it. `recon_hash`
/// goes by the [`Kind`] alone, since its digests may not change.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    /// `digits` counts the fraction digits of a second. With `keeps_days`, the type tells one day
    /// from 24 hours.
    Interval {
        digits: u8,
        keeps_days: bool,
    },
    /// A time of day with an offset from UTC.
    ZonedTime {
        digits: u8,
    },
    /// Two coordinates.
    Point,
    Collection(Members<ColumnType>),
}

/// Something for each member of a collection, such as its type or its rule.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Members<T> {
    /// For the elements of a list, which may lie in further lists to any depth.
    List(Box<T>),
    /// For elements in no order. The labels are those that the type declares.
    Set(Vec<String>, Box<T>),
    /// For the values of a map. Its keys are text.
    Map(Box<T>),
    Struct(Vec<(String, T)>),
}

impl Shape {
    /// A list of `element`, or of the innermost elements if that is a list too.
    pub fn list(element: ColumnType) -> Self {
        match element.shape {
            Some(list @ Self::Collection(Members::List(_))) => list,
            _ => Self::Collection(Members::List(element.into())),
        }
    }

    pub fn map(value: ColumnType) -> Self {
        Self::Collection(Members::Map(value.into()))
    }
}

impl<T> Members<T> {
    /// The one for the member that has this key. Only a struct looks at the key.
    pub fn get(&self, key: &str) -> Option<&T> {
        match self {
            Self::List(each) | Self::Set(_, each) | Self::Map(each) => Some(each),
            Self::Struct(fields) => {
                fields.iter().find(|(name, _)| name == key).map(|(_, field)| field)
            }
        }
    }

    pub fn all(&self) -> Vec<&T> {
        match self {
            Self::List(each) | Self::Set(_, each) | Self::Map(each) => vec![each],
            Self::Struct(fields) => fields.iter().map(|(_, field)| field).collect(),
        }
    }

    pub fn has_keys(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Struct(_))
    }

    pub(crate) fn try_map<U, E>(
        &self,
        change: impl Fn(&T) -> Result<U, E>,
    ) -> Result<Members<U>, E> {
        Ok(match self {
            Self::List(each) => Members::List(change(each)?.into()),
            Self::Set(labels, each) => Members::Set(labels.clone(), change(each)?.into()),
            Self::Map(each) => Members::Map(change(each)?.into()),
            Self::Struct(fields) => {
                let changed = fields.iter().map(|(name, field)| Ok((name.clone(), change(field)?)));
                Members::Struct(changed.collect::<Result<_, E>>()?)
            }
        })
    }

    pub(crate) fn map<U>(&self, change: impl Fn(&T) -> U) -> Members<U> {
        let Ok(changed) = self.try_map::<U, std::convert::Infallible>(|each| Ok(change(each)));
        changed
    }
}

impl ColumnType {
    pub fn with_shape(self, shape: Shape) -> Self {
        Self { shape: Some(shape), ..self }
    }

    /// The types of its members, if it is a collection.
    pub fn members(&self) -> Option<&Members<Self>> {
        match &self.shape {
            Some(Shape::Collection(members)) => Some(members),
            _ => None,
        }
    }

    /// Its kind, or for an interval or a time with a zone the kind of time that has its digits.
    pub(crate) fn kind_with_digits(&self) -> Kind {
        match self.shape {
            Some(Shape::Interval { digits, .. } | Shape::ZonedTime { digits }) => {
                Kind::Time { digits: Some(digits) }
            }
            _ => self.kind,
        }
    }
}

/// The form of a pair in which one type is an interval, a time with a zone or a point, and the
/// other can hold the same.
pub(crate) fn shaped_form(types: PerSide<&ColumnType>) -> Option<Form> {
    let keeps_days =
        types.iter().all(|ty| matches!(ty.shape, Some(Shape::Interval { keeps_days: true, .. })));
    [(types[0], types[1]), (types[1], types[0])].into_iter().find_map(|(shaped, other)| {
        let is_text = other.shape.is_none() && other.kind.is_textual();
        let is_time = is_text || matches!(other.kind, Kind::Time { .. });
        match (shaped.shape.as_ref()?, &other.shape) {
            (Shape::Interval { .. }, Some(Shape::Interval { .. })) => {
                Some(Form::Interval { keeps_days })
            }
            (Shape::Interval { .. }, _) => is_time.then_some(Form::Interval { keeps_days }),
            (Shape::ZonedTime { .. }, Some(Shape::ZonedTime { .. })) => Some(Form::Time),
            (Shape::ZonedTime { .. }, _) => is_time.then_some(Form::Time),
            (Shape::Point, partner) => match [shaped.kind, other.kind] {
                [Kind::Binary { .. }, Kind::Binary { .. }] => None,
                [_, Kind::Binary { .. } | Kind::Json] => Some(Form::Point),
                _ => (is_text || *partner == Some(Shape::Point)).then_some(Form::Point),
            },
            (Shape::Collection(_), _) => None,
        }
    })
}
