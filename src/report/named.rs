//! Enums that files, flags and reports know by name.

/// Declares a public enum whose variants have fixed names, with `Display` and `FromStr`.
///
/// Users can cast a variant to its position, so new ones go last. The device, the C interface and the order
/// of a report each have numbers of their own.
macro_rules! named_enum {
    (
        $(#[$attribute:meta])*
        $enum:ident as $what:literal {
            $($(#[$variant_attribute:meta])* $variant:ident = $name:literal,)+
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $enum {
            $($(#[$variant_attribute])* $variant,)+
        }

        impl $enum {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name used in files, on the command line and in reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            pub(crate) fn from_name(word: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|value| value.name().eq_ignore_ascii_case(word));
                found.copied().ok_or_else(|| $crate::wording::unknown($what, word, [$($name),+]))
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl std::str::FromStr for $enum {
            type Err = $crate::report::Error;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                Self::from_name(word).map_err($crate::report::Error::invalid)
            }
        }
    };
}
pub(crate) use named_enum;
