//! Matches the user's constants with the kernel's overrides, and says why one does not fit.

use std::collections::BTreeMap;
use std::sync::Arc;

use naga::back::PipelineConstants;
use naga::{Module, Scalar, ScalarKind};

use super::{Settings, is_reserved, place, validation_error, with_causes};
use crate::report::{Error, Finding, FindingKind, Result};
use crate::source::Source;
use crate::wording::unknown;

/// The values that the user gives to overrides, by the keys that naga knows those by.
pub(super) fn values(source: &Arc<Source>, module: &Module, settings: &Settings) -> Result<PipelineConstants> {
    let named = module.overrides.iter().filter_map(|(handle, declared)| Some((declared.name.as_deref()?, handle)));
    let overrides: BTreeMap<_, _> = named.filter(|(name, _)| !is_reserved(name)).collect();
    let mut constants = PipelineConstants::default();
    // The last value of a name counts.
    for (name, value) in settings.constants.iter().rev() {
        let Some(&handle) = overrides.get(name.as_str()) else {
            if settings.ignore_unknown_constants {
                continue;
            }
            let problem = unknown("override", name, overrides.keys().copied());
            return Err(Error::invalid(format!("{}: {problem}", source.name)));
        };
        let declared = &module.overrides[handle];
        let value = *constants.entry(declared.id.map_or(name.clone(), |id| id.to_string())).or_insert(*value);
        if let Some(rule) = module.types[declared.ty].inner.scalar().and_then(|scalar| misfit(scalar, value, settings))
        {
            let shown = if value.abs() < 1e20 { value.to_string() } else { format!("{value:e}") };
            let finding =
                Finding::new(FindingKind::Invalid, format!("the override `{name}` is set to {shown}, but {rule}"));
            return Err(finding.at(place(source, module.overrides.get_span(handle)), "").into());
        }
    }
    Ok(constants)
}

/// Says what an override of this type takes, unless it takes `value`.
fn misfit(scalar: Scalar, value: f64, settings: &Settings) -> Option<String> {
    let bits = u32::from(scalar.width) * 8;
    let whole = |letter: char, least: i128, most: i128| {
        let is_whole_enough = if settings.refuse_fractions { value.fract() == 0.0 } else { value.is_finite() };
        let fits = is_whole_enough && (least..=most).contains(&(value as i128));
        (!fits).then(|| format!("`{letter}{bits}` holds only whole numbers from {least} to {most}"))
    };
    match scalar.kind {
        // As in WebGPU, any number but 0 is `true`.
        ScalarKind::Bool => None,
        ScalarKind::Uint => whole('u', 0, (1 << bits) - 1),
        ScalarKind::Sint | ScalarKind::AbstractInt => whole('i', -(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        ScalarKind::Float | ScalarKind::AbstractFloat => {
            let is_finite = match bits {
                16 => half::f16::from_f64(value).is_finite(),
                32 => (value as f32).is_finite(),
                _ => value.is_finite(),
            };
            (!is_finite).then(|| format!("that is not a finite `f{bits}`"))
        }
    }
}

/// Why naga could not apply the values.
pub(super) fn error(
    source: &Arc<Source>,
    module: &Module,
    settings: &Settings,
    error: naga::back::pipeline_constants::PipelineConstantError,
) -> Error {
    use naga::back::pipeline_constants::PipelineConstantError as Cause;
    let overrides =
        module.overrides.iter().map(|(handle, declared)| (declared, place(source, module.overrides.get_span(handle))));
    let mut overrides = overrides.filter(|(_, place)| place.is_some());
    match error {
        Cause::ValidationError(error) => validation_error(source, &error),
        Cause::MissingValue(key) => {
            let found = overrides.find(|(declared, _)| {
                declared.id.map(|id| id.to_string()).or(declared.name.clone()) == Some(key.clone())
            });
            let (name, place) = found.map_or((None, None), |(declared, place)| (declared.name.clone(), place));
            let message = format!("the override `{}` has no default and is not set", name.unwrap_or(key));
            Finding::new(FindingKind::Invalid, message).at(place, "").into()
        }
        error => {
            let cause = with_causes(&error);
            let finding = Finding::new(FindingKind::Invalid, format!("the overrides cannot be applied: {cause}"));
            let label = |finding: Finding, (declared, place): (&naga::Override, _)| {
                let set = settings.constants.iter().rfind(|(name, _)| declared.name.as_ref() == Some(name));
                finding.at(place, set.map_or(String::new(), |(_, value)| format!("set to {value}")))
            };
            overrides.fold(finding, label).into()
        }
    }
}
