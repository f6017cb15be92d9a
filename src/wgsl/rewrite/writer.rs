//! Appends expressions and statements to a function.

use naga::proc::TypeResolution;
use naga::{
    BinaryOperator, Block, Expression, Function, Handle, Literal, LocalVariable, Span, Statement, Type, TypeInner,
    UniqueArena,
};

pub(super) type Expr = Handle<Expression>;
pub(super) type Local = Handle<LocalVariable>;

pub(super) struct Writer<'a> {
    pub function: &'a mut Function,
    pub block: &'a mut Block,
}

pub(super) fn declare(function: &mut Function, name: &str, ty: Handle<Type>) -> Local {
    function.local_variables.append(LocalVariable { name: Some(name.to_owned()), ty, init: None }, Span::UNDEFINED)
}

pub(super) fn add_type(types: &mut UniqueArena<Type>, inner: TypeInner) -> Handle<Type> {
    types.insert(Type { name: None, inner }, Span::UNDEFINED)
}

/// An expression's type, as a variable names it.
pub(super) fn type_handle(types: &mut UniqueArena<Type>, resolution: &TypeResolution) -> Handle<Type> {
    match resolution {
        TypeResolution::Handle(ty) => *ty,
        TypeResolution::Value(inner) => add_type(types, inner.clone()),
    }
}

/// No variable can hold it.
pub(super) fn is_reference(inner: &TypeInner) -> bool {
    use TypeInner as T;
    matches!(
        inner,
        T::Pointer { .. }
            | T::ValuePointer { .. }
            | T::Image { .. }
            | T::Sampler { .. }
            | T::AccelerationStructure { .. }
            | T::BindingArray { .. }
    )
}

impl Writer<'_> {
    pub(super) fn push(&mut self, statement: Statement) {
        self.block.push(statement, Span::UNDEFINED);
    }

    /// Evaluates an expression here.
    pub(super) fn emit(&mut self, expression: Expression) -> Expr {
        let implicit = expression.needs_pre_emit();
        let handle = self.function.expressions.append(expression, Span::UNDEFINED);
        if !implicit {
            self.push(Statement::Emit(naga::Range::new_from_bounds(handle, handle)));
        }
        handle
    }

    pub(super) fn number(&mut self, value: u32) -> Expr {
        self.emit(Expression::Literal(Literal::U32(value)))
    }

    pub(super) fn boolean(&mut self, value: bool) -> Expr {
        self.emit(Expression::Literal(Literal::Bool(value)))
    }

    pub(super) fn binary(&mut self, op: BinaryOperator, left: Expr, right: Expr) -> Expr {
        self.emit(Expression::Binary { op, left, right })
    }

    pub(super) fn not(&mut self, expr: Expr) -> Expr {
        self.emit(Expression::Unary { op: naga::UnaryOperator::LogicalNot, expr })
    }

    pub(super) fn with_number(&mut self, op: BinaryOperator, left: Expr, right: u32) -> Expr {
        let right = self.number(right);
        self.binary(op, left, right)
    }

    pub(super) fn select(&mut self, condition: Expr, accept: Expr, reject: Expr) -> Expr {
        self.emit(Expression::Select { condition, accept, reject })
    }

    pub(super) fn load(&mut self, pointer: Expression) -> Expr {
        let pointer = self.emit(pointer);
        self.emit(Expression::Load { pointer })
    }

    pub(super) fn get(&mut self, local: Local) -> Expr {
        self.load(Expression::LocalVariable(local))
    }

    pub(super) fn set(&mut self, local: Local, value: Expr) {
        let pointer = self.emit(Expression::LocalVariable(local));
        self.push(Statement::Store { pointer, value });
    }

    pub(super) fn set_number(&mut self, local: Local, value: u32) {
        let value = self.number(value);
        self.set(local, value);
    }

    /// Compares or combines a variable with a number.
    pub(super) fn test(&mut self, local: Local, op: BinaryOperator, number: u32) -> Expr {
        let value = self.get(local);
        self.with_number(op, value, number)
    }

    pub(super) fn call(&mut self, function: Handle<Function>, arguments: Vec<Expr>) -> Expr {
        let result = self.function.expressions.append(Expression::CallResult(function), Span::UNDEFINED);
        self.push(Statement::Call { function, arguments, result: Some(result) });
        result
    }

    /// Calls a function that has no result.
    pub(super) fn perform(&mut self, function: Handle<Function>, arguments: Vec<Expr>) {
        self.push(Statement::Call { function, arguments, result: None });
    }

    /// Writes a block that the caller then places.
    pub(super) fn nested(&mut self, write: impl FnOnce(&mut Writer)) -> Block {
        let mut block = Block::new();
        write(&mut Writer { function: self.function, block: &mut block });
        block
    }

    pub(super) fn when(&mut self, condition: Expr, write: impl FnOnce(&mut Writer)) {
        let accept = self.nested(write);
        self.push(Statement::If { condition, accept, reject: Block::new() });
    }

    pub(super) fn break_when(&mut self, condition: Expr) {
        self.when(condition, |inner| inner.push(Statement::Break));
    }

    pub(super) fn repeat(&mut self, write: impl FnOnce(&mut Writer)) {
        let body = self.nested(write);
        self.push(Statement::Loop { body, continuing: Block::new(), break_if: None });
    }
}
