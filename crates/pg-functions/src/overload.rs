//! The signatures of operators and functions, and PostgreSQL's choice among those of one name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};
use concord_error::Result;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;

use crate::datum::Datum;
use crate::types::{COMPUTED_NUMERIC, Digits, Type};
use crate::zone::Zone;

static CATALOG: LazyLock<Catalog> = LazyLock::new(crate::functions::catalog);

/// Computes one row's result.
pub type Body = fn(&Call) -> Result<Datum>;
/// Computes a whole array of a given type at once. With `None`, the rows are computed one by one.
pub type Kernel = fn(&[ColumnarValue], &DataType) -> Option<ArrayRef>;
/// Gives the decimal type of a `numeric` result.
pub type ScaleRule = fn(&[Argument]) -> Option<DataType>;

/// One signature of an operator or a function, with its implementation.
#[derive(Debug)]
pub struct Overload {
    pub(crate) name: &'static str,
    parameters: Vec<Type>,
    /// The type of any number of further arguments.
    variadic: Option<Type>,
    result: Type,
    scale_rule: Option<ScaleRule>,
    /// Whether a NULL argument gives NULL without a call.
    pub(crate) is_strict: bool,
    pub(crate) body: Body,
    pub(crate) kernel: Option<Kernel>,
}

/// The arguments of one row. Indexing gives one of them.
pub struct Call<'a> {
    pub values: &'a [&'a Datum],
    pub types: &'a [Type],
    /// The session's time zone.
    pub zone: Zone,
}

/// What is known of an argument while a query is planned.
#[derive(Debug, Clone)]
pub struct Argument {
    pub ty: Type,
    pub data_type: DataType,
    pub constant: Option<ScalarValue>,
}

/// The signature that a call means, with its own types in the place of the general ones.
#[derive(Debug)]
pub struct Resolution {
    pub overload: &'static Overload,
    /// The type that each argument must be converted to.
    pub parameters: Vec<Type>,
    pub result: Type,
}

/// All signatures, by name.
#[derive(Default)]
pub struct Catalog(BTreeMap<&'static str, Vec<Overload>>);

impl Catalog {
    pub fn add(
        &mut self,
        name: &'static str,
        parameters: &[Type],
        result: Type,
        body: Body,
    ) -> &mut Overload {
        self.0.entry(name).or_default().push_mut(Overload {
            name,
            parameters: parameters.into(),
            variadic: None,
            result,
            scale_rule: None,
            is_strict: true,
            body,
            kernel: None,
        })
    }

    /// Adds a function whose parameters after the first `required` may be left out.
    pub fn add_optional(
        &mut self,
        name: &'static str,
        required: usize,
        parameters: &[Type],
        result: Type,
        body: Body,
    ) {
        for count in required..=parameters.len() {
            self.add(name, &parameters[..count], result.clone(), body);
        }
    }
}

impl Overload {
    pub(crate) fn variadic(&mut self, ty: Type) -> &mut Self {
        self.variadic = Some(ty);
        self
    }

    pub(crate) fn called_on_null(&mut self) -> &mut Self {
        self.is_strict = false;
        self
    }

    pub(crate) fn scale(&mut self, rule: ScaleRule) -> &mut Self {
        self.scale_rule = Some(rule);
        self
    }

    pub(crate) fn kernel(&mut self, kernel: Kernel) -> &mut Self {
        self.kernel = Some(kernel);
        self
    }

    /// The signature for these arguments, if each `fits` its parameter.
    fn instantiate(
        &'static self,
        arguments: &[Argument],
        fits: fn(&Argument, &Type) -> bool,
    ) -> Option<Resolution> {
        let declared = self.parameters.iter().chain(self.variadic.iter().cycle());
        let declared: Vec<&Type> = declared.take(arguments.len()).collect();
        if declared.len() < arguments.len().max(self.parameters.len()) {
            return None;
        }
        let shared = declared.iter().zip(arguments).filter_map(|(declared, argument)| {
            match (declared, declared.element()) {
                (Type::Element, _) => Some(&argument.ty),
                (_, Some(Type::Element)) => argument.ty.element(),
                _ => None,
            }
        });
        let or_text = |ty: Type| if ty == Type::Unknown { Type::Text } else { ty };
        let element = or_text(Type::common(shared)?);
        let concrete = |declared: &Type| match (declared, declared.element()) {
            (Type::Element, _) => element.clone(),
            (_, Some(Type::Element)) => element.clone().array(),
            _ => declared.clone(),
        };
        let mut parameters = Vec::new();
        for (declared, argument) in declared.into_iter().zip(arguments) {
            let parameter = match declared {
                Type::Any => or_text(argument.ty.clone()),
                _ => concrete(declared),
            };
            if parameter == Type::Other || !fits(argument, &parameter) {
                return None;
            }
            parameters.push(parameter);
        }
        Some(Resolution { overload: self, parameters, result: concrete(&self.result) })
    }
}

impl std::ops::Index<usize> for Call<'_> {
    type Output = Datum;

    /// An argument that was left out is NULL.
    fn index(&self, position: usize) -> &Datum {
        self.values.get(position).copied().unwrap_or(&Datum::Null)
    }
}

impl Call<'_> {
    /// An argument as PostgreSQL prints it.
    pub fn printed(&self, position: usize) -> String {
        let ty = self.types.get(position).unwrap_or(&Type::Text);
        crate::text::print(&self[position], ty, self.zone)
    }
}

impl Argument {
    pub(crate) fn digits(&self) -> Option<Digits> {
        Digits::from_arrow(&self.data_type)
    }
}

impl Resolution {
    /// The Arrow type of the result, for arguments that have been converted. Nanoseconds and the
    /// scale of an array's decimals carry over.
    pub fn data_type(&self, arguments: &[Argument]) -> DataType {
        let held = arguments.iter().map(|argument| match &argument.data_type {
            DataType::List(item) | DataType::LargeList(item) => item.data_type(),
            other => other,
        });
        let has_nanos = held.clone().any(|data_type| {
            use TimeUnit::Nanosecond;
            matches!(data_type, DataType::Timestamp(Nanosecond, _) | DataType::Time64(Nanosecond))
        });
        let declared = &self.overload.result;
        let is_passed_on = *declared.element().unwrap_or(declared) == Type::Element;
        let scalar = match self.result.element().unwrap_or(&self.result).data_type() {
            DataType::Timestamp(_, zone) if has_nanos => {
                DataType::Timestamp(TimeUnit::Nanosecond, zone)
            }
            DataType::Time64(_) if has_nanos => DataType::Time64(TimeUnit::Nanosecond),
            COMPUTED_NUMERIC if is_passed_on => {
                Digits::widest(held.filter(|ty| ty.is_decimal()), 0)
            }
            COMPUTED_NUMERIC => self
                .overload
                .scale_rule
                .and_then(|rule| rule(arguments))
                .unwrap_or(COMPUTED_NUMERIC),
            other => other,
        };
        if self.result.element().is_some() { DataType::new_list(scalar, true) } else { scalar }
    }
}

/// The names of all operators and functions.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    CATALOG.0.keys().copied()
}

/// Chooses the signature for a call, by PostgreSQL's rules. Where those find none, it also tries
/// the conversions that lose nothing and that users of other engines expect.
pub fn resolve(name: &str, arguments: &[Argument]) -> Option<Resolution> {
    let overloads = CATALOG.0.get(name)?;
    let candidates = |fits: fn(&Argument, &Type) -> bool| -> Vec<Resolution> {
        overloads.iter().filter_map(|overload| overload.instantiate(arguments, fits)).collect()
    };
    let mut found = candidates(|argument, wanted| argument.ty.coerces_to(wanted));
    if found.is_empty() {
        found = candidates(fits_leniently);
    }
    let is_operator = !name.starts_with(|first: char| first.is_ascii_alphabetic());
    // Among equals, the first in the table wins.
    found.into_iter().rev().max_by_key(|candidate| rank(candidate, arguments, is_operator))
}

fn fits_leniently(argument: &Argument, wanted: &Type) -> bool {
    match wanted {
        _ if argument.ty.coerces_to(wanted) => true,
        Type::Int4 | Type::Int8 => argument.digits().is_some_and(|digits| digits.scale == 0),
        Type::Text | Type::Json | Type::Jsonb => argument.ty.is_textual(),
        _ => false,
    }
}

/// How well a signature suits the arguments. Each item counts only if those before it are equal.
fn rank(candidate: &Resolution, arguments: &[Argument], is_operator: bool) -> [usize; 5] {
    let count = |test: &dyn Fn(&Type, &Type) -> bool| {
        let pairs = arguments.iter().zip(&candidate.parameters);
        pairs.filter(|(argument, parameter)| test(&argument.ty, parameter)).count()
    };
    let is_preferred = |ty: &Type| matches!(ty, Type::Float8 | Type::Text | Type::Timestamptz);
    // Beside an operator, a quoted constant is first taken to have the other operand's type.
    let is_uniform = is_operator
        && count(&|given, _| *given == Type::Unknown) == 1
        && count(&|_, wanted| arguments.iter().any(|other| other.ty == *wanted)) == 2;
    [
        is_uniform.into(),
        count(&|given, wanted| given == wanted),
        count(&|given, wanted| ![wanted, &Type::Unknown].contains(&given) && is_preferred(wanted)),
        count(&|given, wanted| *given == Type::Unknown && *wanted == Type::Text),
        count(&|given, wanted| *given == Type::Unknown && is_preferred(wanted)),
    ]
}
