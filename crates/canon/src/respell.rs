//! Spells a source's interval, time with a zone, point or collection for the target's column.

use crate::calendar::DAY;
use crate::point::Point;
use crate::{Form, Kind, Members, Reading, Rule, Shape, Spelling, Value, calendar};

impl Rule {
    /// Whether it compares by a [`Shape`], so that its values are written by [`Self::respell`].
    pub fn is_by_shape(&self) -> bool {
        let has_zone = |side: &Reading| matches!(side.ty.shape, Some(Shape::ZonedTime { .. }));
        match self.form() {
            Form::Time => self.readings.iter().any(has_zone),
            form => matches!(form, Form::Interval { .. } | Form::Point | Form::List | Form::Map),
        }
    }

    /// A source's value as the target's column takes it. `None` if no spelling is sure to be taken.
    pub fn respell<'a>(&self, value: Value<'a>) -> Option<Value<'a>> {
        let [source, target] = &self.readings;
        let is_same_type = (source.ty.kind, &source.ty.shape) == (target.ty.kind, &target.ty.shape);
        let is_into_text = target.ty.shape.is_none() && target.ty.kind.is_textual();
        if is_same_type || (is_into_text && matches!(value, Value::Text(_))) {
            return Some(value);
        }
        let common = source.reduce(source.without_leniency().read(value.clone()));
        let Some(text) = common.text().map(String::from) else { return Some(Value::Null) };
        let spelled = match (&common, &target.ty.shape, target.ty.kind) {
            (Value::Unparsed(_), ..) => return None,
            (Value::Interval(interval), _, Kind::Time { .. }) => {
                let nanos = i128::from(interval.days) * DAY + interval.nanos;
                return Some(Value::Time(nanos.try_into().ok()?));
            }
            (Value::Time(nanos), _, Kind::Time { .. }) => return Some(Value::Time(*nanos)),
            (Value::Time(nanos), ..) => calendar::format_time(*nanos) + "+00",
            (_, Some(Shape::Interval { keeps_days: false, .. }), _) => return None,
            (_, Some(Shape::Point), Kind::Binary { .. }) => {
                return Some(Value::Bytes(Point::parse(&text)?.to_bytes().into()));
            }
            (_, Some(Shape::Point), _) if Point::parse(&text)?.srid != 0 => return None,
            (_, _, Kind::Json | Kind::Binary { .. }) if self.form() == Form::Point => return None,
            (_, Some(Shape::Collection(Members::Set(..))), _) => {
                let is_as_in_a_set = !value.text()?.starts_with(['[', '{']);
                return is_as_in_a_set.then_some(value);
            }
            // A document may be ragged, or hold what the target's elements cannot.
            (_, Some(Shape::Collection(_)), _)
                if source.collection.as_ref()?.spelling == Spelling::Json =>
            {
                return None;
            }
            _ => text,
        };
        Some(Value::Text(spelled.into()))
    }
}
