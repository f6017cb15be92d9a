//! Says which buffers differed between the launches of `run --repeat`.

use coresync::{Comparison, Difference};
use serde_json::{Value, json};

use crate::output::{Verdict, counted};

/// The most buffers that the text shows. JSON has all.
const SHOWN: usize = 10;

/// `seed` is that of the first launch. A run that compares nothing says nothing.
pub fn report(verdict: &mut Verdict, comparison: Option<Comparison>, seed: Option<u64>) {
    let Some(comparison) = comparison else {
        return;
    };
    let differences: Vec<_> = comparison.differences().collect();
    verdict.details.extend(differences.iter().take(SHOWN).map(|difference| sentence(difference, seed)));
    if differences.len() > SHOWN {
        let hidden = counted((differences.len() - SHOWN) as u64, "more buffer");
        verdict.details.push(format!("{hidden} differed; `--json` lists all"));
    }
    if differences.is_empty() && comparison.launches() > 1 {
        verdict.details.push(format!("no buffer differed between {} launches", comparison.launches()));
    }
    verdict.keys.insert("differed".to_owned(), differences.iter().map(|difference| object(difference, seed)).collect());
}

fn sentence(difference: &Difference, seed: Option<u64>) -> String {
    let Difference { buffer, element, count, values: [first, later], .. } = difference;
    let [one, other] = [0, difference.launch].map(|launch| match seed {
        Some(seed) => format!("with seed {}", seed.wrapping_add(launch)),
        None => format!("after launch {}", launch + 1),
    });
    let elements = counted(*count as u64, "element");
    format!("`{buffer}` differed in {elements}: `{buffer}[{element}]` was {first} {one}, and {later} {other}")
}

fn object(difference: &Difference, seed: Option<u64>) -> Value {
    json!({
        "buffer": difference.buffer,
        "element": difference.element,
        "count": difference.count,
        "values": difference.values,
        "launches": [1, difference.launch + 1],
        "seeds": seed.map(|seed| [seed, seed.wrapping_add(difference.launch)]),
    })
}
