//! The API table as one ABI sees it. `spec/README.md` describes the files.

mod parse;
#[cfg(test)]
mod tests;

use crate::Abi;

macro_rules! sources {
    ($($path:expr),+) => {
        [$(Source { path: $path, text: include_str!(concat!("../../../../spec/", $path)) }),+]
    };
}

const DATA: [Source; 4] = sources!["kinds.txt", "types.txt", "constants.txt", "callbacks.txt"];

const CHAPTERS: &[Source] = &sources![
    "functions/point-to-point.txt",
    "functions/partitioned.txt",
    "functions/datatypes.txt",
    "functions/collectives.txt",
    "functions/communicators.txt",
    "functions/topologies.txt",
    "functions/environment.txt",
    "functions/info.txt",
    "functions/process-management.txt",
    "functions/one-sided.txt",
    "functions/external-interfaces.txt",
    "functions/io.txt",
    "functions/tools.txt",
    "functions/deprecated.txt",
    "functions/language-bindings.txt",
    "functions/extensions.txt"
];

#[derive(Clone, Copy)]
struct Source {
    path: &'static str,
    text: &'static str,
}

pub struct Table {
    pub abi: Abi,
    kinds: Vec<Kind>,
    pub types: Vec<Type>,
    pub constants: Vec<Constant>,
    pub callbacks: Vec<Function>,
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    pub name: String,
    pub passing: Passing,
    pub c_type: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passing {
    /// By value when it is an input, else by pointer.
    Value,
    /// By pointer in every direction.
    Pointer,
    /// Like a value, but C spells a pointer to it `void *` too.
    Address,
    /// A pointer to a function.
    Callback,
}

pub struct Type {
    pub name: String,
    pub definition: Definition,
}

pub enum Definition {
    Alias(String),
    /// Its constants are its enumerators.
    Enum,
    /// Fields of type `int`, each with its length if it is an array.
    Struct(Vec<(String, Option<usize>)>),
}

pub struct Constant {
    pub name: String,
    pub c_type: String,
    pub value: Value,
    /// The name of the generated list that it is in.
    pub list: Option<String>,
    /// The ABI's reference header lacks it.
    pub ours: bool,
}

pub enum Value {
    Number(i64),
    /// A string, with its quotes.
    Text(String),
    /// Another constant.
    Same(String),
    /// The address of this exported function.
    Function(String),
    /// An exported pointer, which Fortran's start-up code may overwrite if it is `settable`.
    Variable {
        settable: bool,
    },
}

#[derive(Debug, Default)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    pub returns: Returns,
    pub anytime: bool,
    /// The ABI's reference header lacks it.
    pub ours: bool,
    /// It has left the standard. The standard ABI exports it and does not declare it.
    pub removed: bool,
    /// Its implementation is told which form was called.
    pub by_form: bool,
    /// The function whose implementation it shares.
    pub same_as: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub enum Returns {
    #[default]
    ErrorCode,
    Nothing,
    /// A value of this C type.
    Value(String),
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub direction: Direction,
    pub optional: bool,
    pub kind: Kind,
    /// Its kind in the `_c` form, if that differs.
    pub large: Option<Kind>,
    /// For an array, what gives its length; empty if no one name does.
    pub length: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    In,
    /// An input whose C pointer is not `const`.
    Mutable,
    /// A scalar input that is passed by pointer.
    Ref,
    Out,
    Inout,
}

/// One exported name of a function: the plain one, or the `_c` one.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    pub function: &'a Function,
    pub large: bool,
}

impl Table {
    /// Panics if the table is malformed, which the tests rule out.
    pub fn embedded(abi: Abi) -> Table {
        Table::parse(abi, DATA, CHAPTERS).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn forms(&self) -> impl Iterator<Item = Form<'_>> {
        self.functions.iter().flat_map(Function::forms)
    }

    /// Whether the ABI's header has it.
    pub fn declares(&self, function: &Function) -> bool {
        self.abi == Abi::Mpich || !function.removed
    }

    /// The form whose implementation `form` calls: itself, or the one that it is another name for.
    pub fn implementation<'a>(&'a self, form: Form<'a>) -> Option<Form<'a>> {
        let Some(name) = &form.function.same_as else { return Some(form) };
        let target = self.functions.iter().find(|f| f.name == *name && f.same_as.is_none())?;
        target.forms().find(|target| self.same_signature(form, *target))
    }

    fn same_signature(&self, a: Form, b: Form) -> bool {
        let callback = |kind: &Kind| self.callbacks.iter().find(|c| c.name == kind.name);
        let alike = |((p, k), (q, l)): ((&Parameter, &Kind), (&Parameter, &Kind))| {
            p.is_pointer() == q.is_pointer()
                && match (callback(k), callback(l)) {
                    (Some(k), Some(l)) => self.same_signature(k.plain(), l.plain()),
                    _ => k.c_type == l.c_type,
                }
        };
        a.function.returns == b.function.returns
            && a.parameters().count() == b.parameters().count()
            && a.parameters().zip(b.parameters()).all(alike)
    }
}

impl Function {
    pub fn plain(&self) -> Form<'_> {
        Form { function: self, large: false }
    }

    fn forms(&self) -> impl Iterator<Item = Form<'_>> {
        let has_large = self.parameters.iter().any(|parameter| parameter.large.is_some());
        std::iter::once(self.plain())
            .chain(has_large.then_some(Form { function: self, large: true }))
    }
}

impl<'a> Form<'a> {
    pub fn name(self) -> String {
        format!("{}{}", self.function.name, if self.large { "_c" } else { "" })
    }

    pub fn parameters(self) -> impl Iterator<Item = (&'a Parameter, &'a Kind)> {
        (self.function.parameters.iter())
            .map(move |p| (p, p.large.as_ref().filter(|_| self.large).unwrap_or(&p.kind)))
    }
}

impl Parameter {
    /// Whether what is passed is a pointer to its kind's type.
    pub fn is_pointer(&self) -> bool {
        self.direction != Direction::In
            || self.length.is_some()
            || self.kind.passing == Passing::Pointer
    }

    /// Whether it points to one value, and must not be null.
    pub fn is_required_scalar(&self) -> bool {
        self.is_pointer()
            && self.length.is_none()
            && self.kind.passing != Passing::Pointer
            && !self.optional
    }
}
