//! Starts the new entry point: it asks the runtime what to run, and makes the user's built-in values.

use naga::{
    BinaryOperator, Binding, Block, BuiltIn, Expression, Function, FunctionArgument, Handle, Scalar, Type, TypeInner,
    UniqueArena, VectorSize,
};

use super::runtime::{OfForm, Runtime};
use super::watch::Hooks;
use super::writer::{Expr, Local, Writer, add_type, declare};
use crate::wgsl::link::Linked;

/// The new entry point, while it is being built. Its values are in scope everywhere.
pub(super) struct Entry {
    /// Its body is the prologue so far.
    pub function: Function,
    pub registers: Registers,
    pub builtins: Builtins,
    /// What stands for each argument of the user's entry point.
    pub arguments: Vec<Expr>,
    /// The answer of `coresync_enter`.
    pub start: Expr,
}

/// The variables through which blocks hand over control.
#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub next: Local,
    /// The site, the kind and the two arguments of the call to be made.
    pub call: [Local; 4],
}

impl Registers {
    /// It stays `RETURN` in a lane that has returned.
    pub(super) fn kind(self) -> Local {
        self.call[1]
    }
}

/// The built-in values as the new entry point has them.
#[derive(Clone, Copy)]
pub(super) struct Builtins {
    pub lane: Expr,
    pub core: Expr,
    pub cores: Expr,
    /// The dispatch's own `workgroup_id` and `num_workgroups`.
    pub workgroup: Expr,
    pub dispatched: Expr,
    /// Those of a plain dispatch.
    position: Expr,
    grid: Expr,
    local_id: Expr,
    word: Handle<Type>,
    triple: Handle<Type>,
    size: [u32; 3],
}

pub(super) fn prologue(
    linked: &Linked,
    runtime: &Runtime,
    hooks: Option<&Hooks>,
    types: &mut UniqueArena<Type>,
) -> Entry {
    let word = add_type(types, TypeInner::Scalar(Scalar::U32));
    let triple = add_type(types, TypeInner::Vector { size: VectorSize::Tri, scalar: Scalar::U32 });
    let original = linked.entry();
    let mut function = Function {
        name: original.name.clone(),
        diagnostic_filter_leaf: original.diagnostic_filter_leaf,
        ..Function::default()
    };
    let registers = Registers {
        next: declare(&mut function, "next", word),
        call: ["site", "kind", "a", "b"].map(|name| declare(&mut function, name, word)),
    };

    let mut body = Block::new();
    let mut writer = Writer { function: &mut function, block: &mut body };
    let lane = builtin_argument(&mut writer, BuiltIn::LocalInvocationIndex, word);
    let [local_id, workgroup, dispatched] = [BuiltIn::LocalInvocationId, BuiltIn::WorkGroupId, BuiltIn::NumWorkGroups]
        .map(|builtin| builtin_argument(&mut writer, builtin, triple));
    let (grid, start, position) = match runtime.own {
        OfForm::General { grid, position, .. } => {
            let grid = writer.call(grid, vec![dispatched]);
            let held_back = match hooks {
                Some(hooks) => writer.call(hooks.log_is_crowded, Vec::new()),
                None => writer.boolean(false),
            };
            let start = writer.call(runtime.enter, vec![lane, workgroup, grid, held_back]);
            (grid, start, writer.call(position, vec![grid]))
        }
        OfForm::Lean { .. } => (dispatched, writer.call(runtime.enter, vec![workgroup, dispatched]), workgroup),
    };
    let cores = writer.call(runtime.core_count, vec![grid]);
    let core = match runtime.own {
        OfForm::General { .. } => writer.load(Expression::GlobalVariable(runtime.core)),
        // From the built-in values, so that other compilers know it to be uniform.
        OfForm::Lean { index_in, .. } => writer.call(index_in, vec![grid, workgroup]),
    };

    let size = linked.module.entry_points[0].workgroup_size;
    let builtins = Builtins { lane, core, cores, workgroup, dispatched, position, grid, local_id, word, triple, size };
    let stand_in = |argument: &FunctionArgument| builtins.argument(&mut writer, types, argument.ty, &argument.binding);
    let arguments = original.arguments.iter().map(stand_in).collect();
    function.body = body;
    Entry { function, registers, builtins, arguments, start }
}

fn builtin_argument(writer: &mut Writer, builtin: BuiltIn, ty: Handle<Type>) -> Expr {
    let arguments = &mut writer.function.arguments;
    arguments.push(FunctionArgument {
        name: Some(format!("{builtin:?}")),
        ty,
        binding: Some(Binding::BuiltIn(builtin)),
    });
    let index = arguments.len() as u32 - 1;
    writer.emit(Expression::FunctionArgument(index))
}

impl Builtins {
    /// What the user's argument would be in a plain dispatch. A seed makes cores differ from workgroups.
    fn argument(
        &self,
        writer: &mut Writer,
        types: &UniqueArena<Type>,
        ty: Handle<Type>,
        binding: &Option<Binding>,
    ) -> Expr {
        match (binding, &types[ty].inner) {
            (Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)), _) => self.lane,
            (Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)), _) => self.local_id,
            (Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)), _) => self.grid,
            (Some(Binding::BuiltIn(BuiltIn::WorkGroupId)), _) => self.position,
            (Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)), _) => {
                let components = self.size.map(|side| writer.number(side)).into();
                let size = writer.emit(Expression::Compose { ty: self.triple, components });
                let first = writer.binary(BinaryOperator::Multiply, self.position, size);
                writer.binary(BinaryOperator::Add, first, self.local_id)
            }
            (Some(Binding::BuiltIn(of_subgroups)), _) => builtin_argument(writer, *of_subgroups, self.word),
            (_, TypeInner::Struct { members, .. }) => {
                let components =
                    members.iter().map(|member| self.argument(writer, types, member.ty, &member.binding)).collect();
                writer.emit(Expression::Compose { ty, components })
            }
            _ => writer.emit(Expression::ZeroValue(ty)),
        }
    }
}
