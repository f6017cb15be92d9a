//! Element types and operators. An element travels as its bits, in the low end of a `u32`.

use half::{bf16, f16};

use crate::report::named_enum;
use crate::wording::quoted;

named_enum! {
    /// The type of a buffer's elements. All of them work on every adapter.
    ElementType as "element type" {
        /// [`f32`].
        F32 = "f32",
        /// [`i32`].
        I32 = "i32",
        /// [`u32`].
        U32 = "u32",
        /// [`struct@f16`], computed in `f32` and rounded to nearest even after each step.
        F16 = "f16",
        /// [`bf16`], computed in `f32` and rounded to nearest even after each step.
        Bf16 = "bf16",
        /// [`i8`].
        I8 = "i8",
        /// [`u8`].
        U8 = "u8",
    }
}

named_enum! {
    /// How `reduce` combines two elements. Integers wrap.
    Operator as "operator" {
        /// The sum.
        Sum = "sum",
        /// The product.
        Prod = "prod",
        /// The larger.
        Max = "max",
        /// The smaller.
        Min = "min",
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a buffer can hold.
pub trait Element: bytemuck::Pod + sealed::Sealed {
    /// The same type as a value.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($rust:ty => $variant:ident),+) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
        }
    )+};
}
elements!(f32 => F32, i32 => I32, u32 => U32, f16 => F16, bf16 => Bf16, i8 => I8, u8 => U8);

impl ElementType {
    /// Bytes in one element.
    pub fn size(self) -> usize {
        match self {
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::I8 | Self::U8 => 1,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::Bf16)
    }

    pub(crate) fn bits_of<T: Element>(value: T) -> u32 {
        T::TYPE.read(bytemuck::bytes_of(&value), 0)
    }

    /// Element `index` of packed little-endian `bytes`.
    pub(crate) fn read(self, bytes: &[u8], index: usize) -> u32 {
        match bytes[index * self.size()..][..self.size()] {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            ref one => one[0].into(),
        }
    }

    pub(crate) fn append(self, bytes: &mut Vec<u8>, bits: u32) {
        bytes.extend_from_slice(&bits.to_le_bytes()[..self.size()]);
    }

    /// A word filled with copies of the element.
    pub(crate) fn replicate(self, bits: u32) -> u32 {
        bits * (u32::MAX / self.mask())
    }

    fn mask(self) -> u32 {
        u32::MAX >> (32 - 8 * self.size())
    }

    /// Exact for every type.
    pub(crate) fn value(self, bits: u32) -> f64 {
        match self {
            Self::F32 => f32::from_bits(bits).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::I32 => (bits as i32).into(),
            Self::I8 => (bits as i8).into(),
            Self::U32 | Self::U8 => bits.into(),
        }
    }

    /// Wraps or rounds.
    pub(crate) fn encode_integer(self, value: i64) -> u32 {
        if self.is_float() { self.round(value as f64) } else { value as u32 & self.mask() }
    }

    /// Rounds to the nearest value of a float type, ties to even.
    pub(crate) fn round(self, value: f64) -> u32 {
        let nearest = value as f32;
        // Rounding to odd first makes the second rounding as good as a single one.
        let mut odd = nearest.to_bits();
        if nearest.is_finite() && f64::from(nearest) != value {
            odd -= u32::from(f64::from(nearest).abs() > value.abs());
            odd |= 1;
        }
        match self {
            Self::F32 => nearest.to_bits(),
            Self::F16 => f16::from_f32(f32::from_bits(odd)).to_bits().into(),
            Self::Bf16 => bf16::from_f32(f32::from_bits(odd)).to_bits().into(),
            Self::I32 | Self::U32 | Self::I8 | Self::U8 => unreachable!("only a float is rounded"),
        }
    }

    /// Reads a finite decimal number that fits the type.
    pub(crate) fn parse(self, text: &str) -> Result<u32, String> {
        let decimal = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
        let Some(value) = text.parse::<f64>().ok().filter(|_| decimal) else {
            return Err(format!("{} is not a finite decimal number", quoted(text)));
        };
        let bits = match self {
            Self::F32 => text.parse().map_or_else(|_| self.round(value), f32::to_bits),
            Self::F16 | Self::Bf16 => self.round(value),
            Self::I32 | Self::U32 | Self::I8 | Self::U8 => self.encode_integer(value as i64),
        };
        let held = self.value(bits);
        if held.is_finite() && (self.is_float() || held == value) {
            return Ok(bits);
        }
        let range = match self {
            Self::F32 | Self::Bf16 => "magnitudes up to about 3.4e38",
            Self::F16 => "magnitudes up to 65504",
            Self::I32 => "whole numbers from -2147483648 to 2147483647",
            Self::U32 => "whole numbers from 0 to 4294967295",
            Self::I8 => "whole numbers from -128 to 127",
            Self::U8 => "whole numbers from 0 to 255",
        };
        Err(format!("{} does not fit {self}, which holds {range}", quoted(text)))
    }

    pub(crate) fn display(self, bits: u32) -> String {
        if self.is_float() { (self.value(bits) as f32).to_string() } else { self.value(bits).to_string() }
    }

    /// Equality of values: the two zeros are equal, and so are any two NaNs.
    pub(crate) fn same_value(self, a: u32, b: u32) -> bool {
        a == b || self.value(a) == self.value(b) || (self.value(a).is_nan() && self.value(b).is_nan())
    }

    /// Whether two values are at most `tolerance` apart. A NaN is near nothing.
    pub(crate) fn within(self, tolerance: f64, a: u32, b: u32) -> bool {
        let (x, y) = (self.value(a), self.value(b));
        // Equal infinities have no difference to measure.
        x == y || (x - y).abs() <= tolerance
    }

    /// The host's twin of `combine` in `shaders/elements.wgsl`, for expected values.
    pub(crate) fn combine(self, operator: Operator, a: u32, b: u32) -> u32 {
        let (x, y) = (self.value(a), self.value(b));
        match operator {
            Operator::Sum if self.is_float() => self.round((x as f32 + y as f32).into()),
            Operator::Prod if self.is_float() => self.round((x as f32 * y as f32).into()),
            Operator::Sum => a.wrapping_add(b) & self.mask(),
            Operator::Prod => a.wrapping_mul(b) & self.mask(),
            Operator::Max if x < y => b,
            Operator::Min if y < x => b,
            Operator::Max | Operator::Min => a,
        }
    }
}
