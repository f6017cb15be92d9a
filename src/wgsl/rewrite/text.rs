//! Writes a rewritten kernel as WGSL, round two faults of naga's writer.

use std::collections::HashMap;

use naga::back::wgsl;
use naga::proc::IndexableLength;
use naga::valid::FunctionInfo;
use naga::{ArraySize, Block, Expression, Function, Handle, Module, Span, Statement, Type, TypeInner};

use super::writer::Writer;
use crate::wgsl::link::{validate, with_causes};
use crate::wgsl::operands::blocks_of_mut;

/// The text, which has been read back, and the name that the entry point has in it.
pub(crate) fn as_text(mut module: Module) -> Result<(String, String), String> {
    fix_array_lengths(&mut module);
    name_result_types(&mut module)?;
    naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
    let info = validate(&module).map_err(|error| with_causes(error.as_inner()))?;
    let written = std::panic::catch_unwind(|| wgsl::write_string(&module, &info, wgsl::WriterFlags::empty()));
    let text = written.map_err(|_| "naga's writer failed")?.map_err(|error| error.to_string())?;
    let read =
        naga::front::wgsl::parse_str(&text).map_err(|error| format!("naga cannot read its own text: {error}"))?;
    Ok((text, read.entry_points[0].name.clone()))
}

/// naga writes an array that an override sizes without its element type.
fn fix_array_lengths(module: &mut Module) {
    let fixed = |(handle, ty): (Handle<Type>, &Type)| {
        let TypeInner::Array { base, size: size @ ArraySize::Pending(_), stride } = ty.inner else { return None };
        let Ok(IndexableLength::Known(length)) = size.resolve(module.to_ctx()) else { return None };
        let inner = TypeInner::Array { base, size: ArraySize::Constant(length.try_into().ok()?), stride };
        // The arena holds no type twice, and an array's name is not written.
        Some((handle, Type { name: Some(format!("coresync_array_{}", handle.index())), inner }))
    };
    for (handle, ty) in module.types.iter().filter_map(fixed).collect::<Vec<_>>() {
        module.types.replace(handle, ty);
    }
}

/// For the result type of `modf`, `frexp` or a compare-exchange, an ordinary struct with the same two members.
type Twins = HashMap<Handle<Type>, Handle<Type>>;

/// WGSL has no name for those result types, but naga writes the type of every variable.
fn name_result_types(module: &mut Module) -> Result<(), String> {
    let info = validate(module).map_err(|error| with_causes(error.as_inner()))?;
    let mut twins = Twins::new();
    for &result in module.special_types.predeclared_types.values() {
        let twin = Type {
            name: Some("CoresyncResult".to_owned() + &result.index().to_string()),
            ..module.types[result].clone()
        };
        twins.insert(result, module.types.insert(twin, Span::UNDEFINED));
    }
    let helpers = module.functions.iter_mut().map(|(handle, function)| (function, &info[handle]));
    for (function, info) in helpers.chain([(&mut module.entry_points[0].function, info.get_entry_point(0))]) {
        let of_locals = function.local_variables.iter_mut().map(|(_, local)| &mut local.ty);
        let of_values = function.expressions.iter_mut().filter_map(|(_, expression)| match expression {
            Expression::ZeroValue(ty) | Expression::Compose { ty, .. } => Some(ty),
            _ => None,
        });
        of_locals.chain(of_values).for_each(|ty| *ty = *twins.get(ty).unwrap_or(ty));
        let mut body = std::mem::take(&mut function.body);
        convert_stores(function, &mut body, info, &twins);
        function.body = body;
    }
    Ok(())
}

fn convert_stores(function: &mut Function, block: &mut Block, info: &FunctionInfo, twins: &Twins) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        blocks_of_mut(&mut statement).into_iter().for_each(|inner| convert_stores(function, inner, info, twins));
        if let Statement::Store { value, .. } = &mut statement
            && let Some(&ty) = info[*value].ty.handle().and_then(|ty| twins.get(&ty))
        {
            let mut writer = Writer { function, block };
            let components = [0, 1].map(|index| writer.emit(Expression::AccessIndex { base: *value, index })).into();
            *value = writer.emit(Expression::Compose { ty, components });
        }
        block.push(statement, span);
    }
}
