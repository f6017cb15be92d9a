//! The value of a constant.

use std::fmt;
use std::str::FromStr;

use crate::report::Error;
use crate::wording::quoted;

/// A float's text is copied wherever its name stands, so a longer one is replaced by its shortest form.
const TEXT_BYTES: usize = 40;

/// The value of a `const`: a 64-bit integer, or a finite float.
///
/// ```
/// use coresync::formats::sync::Number;
///
/// assert_eq!("8".parse::<Number>()?, Number::from(8));
/// assert_eq!("0.5".parse::<Number>()?, Number::try_from(0.5)?);
/// # Ok::<(), coresync::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Number(Value);

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Integer(i64),
    /// The text is kept so that a buffer's type rounds it only once.
    Float {
        value: f64,
        text: String,
    },
}

impl Number {
    /// The value, unless it is a float. `2.0` is a float.
    pub fn as_integer(&self) -> Option<i64> {
        match self.0 {
            Value::Integer(value) => Some(value),
            Value::Float { .. } => None,
        }
    }

    /// The value as a kernel's override gets it.
    pub fn to_f64(&self) -> f64 {
        match self.0 {
            Value::Integer(value) => value as f64,
            Value::Float { value, .. } => value,
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        if let Ok(value) = text.parse::<i64>() {
            return Ok(value.into());
        }
        let value = decimal(text).ok_or_else(|| format!("{} is not a finite decimal number", quoted(text)))?;
        if !text.contains(['.', 'e', 'E']) {
            return Err(format!("{} is a whole number that does not fit 64 bits", quoted(text)));
        }
        let text = if text.len() <= TEXT_BYTES { text.to_owned() } else { format!("{value:?}") };
        Ok(Self(Value::Float { value, text }))
    }
}

/// The value of a finite decimal number.
pub(super) fn decimal(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self(Value::Integer(value))
    }
}

impl TryFrom<f64> for Number {
    type Error = Error;

    /// Refuses NaN and the infinities.
    fn try_from(value: f64) -> Result<Self, Error> {
        format!("{value:?}").parse()
    }
}

impl FromStr for Number {
    type Err = Error;

    /// A number with a `.` or an exponent is a float.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).map_err(Error::invalid)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::Integer(value) => value.fmt(formatter),
            Value::Float { text, .. } => text.fmt(formatter),
        }
    }
}
