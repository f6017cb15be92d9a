//! `--set`: the values that it gives a constant, and every combination of them.

use std::ops::Range;

use coresync::formats::sync::Number;
use coresync::{Error, Result};

const MOST_COMBINATIONS: u128 = 10_000;

/// One `--set`.
#[derive(Clone)]
pub struct Setting {
    name: String,
    /// Ranges stay as they are until the sweep is known to be small enough.
    items: Vec<Item>,
}

#[derive(Clone)]
enum Item {
    One(Number),
    Range(Range<i64>),
}

impl Setting {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, values) = text.split_once('=').ok_or("expected NAME=N, NAME=FROM..TO or NAME=A,B,C")?;
        let items = values.split(',').map(|item| Item::parse(item.trim())).collect::<Result<_, _>>()?;
        Ok(Self { name: name.trim().to_owned(), items })
    }

    fn count(&self) -> u128 {
        let count = |item: &Item| match item {
            Item::One(_) => 1,
            Item::Range(range) => u128::from(range.end.abs_diff(range.start)),
        };
        self.items.iter().map(count).sum()
    }

    fn values(&self) -> Vec<Number> {
        let values = |item: &Item| match item {
            Item::One(value) => vec![value.clone()],
            Item::Range(range) => range.clone().map(Number::from).collect(),
        };
        self.items.iter().flat_map(values).collect()
    }
}

impl Item {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("a value is missing".to_owned());
        }
        let Some((from, to)) = text.split_once("..") else {
            return text.parse().map(Self::One).map_err(|error: Error| error.to_string());
        };
        match (from.trim().parse(), to.trim().parse()) {
            (Ok(from), Ok(to)) if from < to => Ok(Self::Range(from..to)),
            (Ok(_), Ok(_)) => Err("the range is empty: it counts up, and its end is excluded".to_owned()),
            _ => Err("a range is FROM..TO, with two 64-bit integers; its end is excluded".to_owned()),
        }
    }
}

/// A value for each constant that is set.
#[derive(Clone, Default)]
pub struct Values {
    pub constants: Vec<(String, Number)>,
    /// `N=2 M=4`, if they are part of a sweep.
    pub label: Option<String>,
}

pub struct Sweep {
    constants: Vec<(String, Vec<Number>)>,
    /// Whether a list or a range was given, though it may hold only one value.
    is_asked_for: bool,
}

impl Sweep {
    pub fn new(settings: &[Setting]) -> Result<Self> {
        // Of two settings of one name the later holds.
        let mut names = std::collections::HashSet::new();
        let mut settings: Vec<_> = settings.iter().rev().filter(|setting| names.insert(&setting.name)).collect();
        settings.reverse();
        let count = settings.iter().try_fold(1u128, |count, setting| count.checked_mul(setting.count()));
        if count.is_none_or(|count| count > MOST_COMBINATIONS) {
            let count = count.map_or("too many".to_owned(), |count| count.to_string());
            return Err(Error::invalid(format!(
                "--set gives {count} combinations of values, above the limit of {MOST_COMBINATIONS} for a sweep"
            )));
        }
        Ok(Self {
            constants: settings.iter().map(|setting| (setting.name.clone(), setting.values())).collect(),
            is_asked_for: settings.iter().any(|setting| !matches!(setting.items[..], [Item::One(_)])),
        })
    }

    pub fn count(&self) -> usize {
        self.constants.iter().map(|(_, values)| values.len()).product()
    }

    /// The last constant changes fastest, as in nested loops.
    pub fn combinations(&self) -> impl Iterator<Item = Values> {
        (0..self.count()).map(|index| {
            let mut stride = self.count();
            let pick = |(name, values): &(String, Vec<Number>)| {
                stride /= values.len();
                (name.clone(), values[index / stride % values.len()].clone())
            };
            let constants: Vec<_> = self.constants.iter().map(pick).collect();
            let label =
                || constants.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ");
            Values { label: self.is_asked_for.then(label), constants }
        })
    }

    /// Refuses a flag that writes a file, if there are several results to write.
    pub fn allow_output(&self, flag: &str) -> Result<()> {
        match self.count() {
            1 => Ok(()),
            count => Err(Error::invalid(format!(
                "{flag} writes one file, which the sweep's {count} results would overwrite; give each --set one value"
            ))),
        }
    }
}
