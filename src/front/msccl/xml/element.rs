//! The attributes of one XML element.

use std::borrow::Cow;
use std::ops::Range;

use quick_xml::events::BytesStart;

use super::{Area, Operand};
use crate::report::Result;
use crate::wording::quoted;

const MOST_ATTRIBUTES: usize = 256;

pub(super) struct Element<'a> {
    attributes: Vec<(&'a str, Cow<'a, str>)>,
    pub span: Range<usize>,
}

impl<'a> Element<'a> {
    pub(super) fn new(tag: &'a BytesStart, span: Range<usize>) -> Result<Self, String> {
        let mut attributes = Vec::with_capacity(12);
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| format!("the XML is malformed: {error}"))?;
            if attributes.len() == MOST_ATTRIBUTES {
                return Err(format!("the element passes the limit of {MOST_ATTRIBUTES} attributes"));
            }
            // A name with a bare `&` is no reason to refuse a schedule that MSCCL loads.
            let value = attribute.normalized_value(quick_xml::XmlVersion::Implicit1_0).unwrap_or(attribute.value);
            attributes.push((attribute.key.0, value));
        }
        Ok(Self { attributes, span })
    }

    pub(super) fn untrimmed(&self, name: &str) -> Option<&str> {
        // Names are so short that `==`, which calls `memcmp`, takes longer.
        self.attributes
            .iter()
            .find(|(key, _)| key.len() == name.len() && key.bytes().eq(name.bytes()))
            .map(|(_, value)| &**value)
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.untrimmed(name).map(str::trim)
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, String> {
        self.text(name).ok_or_else(|| format!("the attribute `{name}` is missing"))
    }

    pub(super) fn number<T: TryFrom<i128>>(&self, name: &str, default: Option<T>) -> Result<T, String> {
        let text = match (self.text(name), default) {
            (None, Some(default)) => return Ok(default),
            _ => self.required(name)?,
        };
        let number: i128 =
            text.parse().map_err(|_| format!("`{name}` must be a whole number, not {}", quoted(text)))?;
        T::try_from(number).map_err(|_| {
            format!("`{name}` is {number}, which is {}", if number < 0 { "negative" } else { "too large" })
        })
    }

    /// An index for which a negative number means none.
    pub(super) fn index(&self, name: &str) -> Result<Option<u32>, String> {
        Ok(u32::try_from(self.number::<i32>(name, Some(-1))?).ok())
    }

    pub(super) fn flag(&self, name: &str, default: bool) -> Result<bool, String> {
        Ok(self.number::<i64>(name, Some(default.into()))? != 0)
    }

    pub(super) fn operand(&self, buffer: &str, offset: &str) -> Result<Operand, String> {
        let area = Area::from_letter(buffer, self.required(buffer)?)?;
        Ok(Operand { area, offset: self.number(offset, None)? })
    }
}
