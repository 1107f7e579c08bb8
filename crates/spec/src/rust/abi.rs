//! Types, constants and exported variables.

use super::{parameter_type, return_type, rust_type};
use crate::table::{Constant, Definition, Function, Table, Type, Value};
use std::collections::BTreeMap;

const VARIABLE: &str = "\
/// An exported C pointer whose value is a sentinel.
#[repr(transparent)]
pub struct Variable(pub ::core::sync::atomic::AtomicPtr<::core::ffi::c_void>);

impl Variable {
    #[inline]
    pub fn address(&self) -> usize {
        self.0.load(::core::sync::atomic::Ordering::Relaxed).addr()
    }
}";

const ALLOW: &str = "#[allow(dead_code, nonstandard_style)]";

/// Whether a library defines the ABI's variables, or links with one that does.
#[derive(Clone, Copy, PartialEq)]
pub enum Variables {
    Defined,
    Imported,
}

pub fn abi(table: &Table, variables: Variables) -> String {
    let mut items: Vec<_> = table.types.iter().map(type_definition).collect();
    items.extend(table.callbacks.iter().map(callback));
    items.extend(table.constants.iter().filter_map(|c| constant(table, c, variables)));
    let mut lists: BTreeMap<_, String> = BTreeMap::new();
    for Constant { name, c_type, list, .. } in &table.constants {
        if let Some(list) = list {
            *lists.entry((list, c_type)).or_default() += &format!("    ({name}, {name:?}),\n");
        }
    }
    items.extend(lists.iter().map(|((list, c_type), rows)| {
        format!("pub const {list}: &[({}, &str)] = &[\n{rows}];", rust_type(c_type))
    }));
    let items: Vec<_> = items.iter().map(|item| format!("{ALLOW}\n{item}\n")).collect();
    let has_variables = table.constants.iter().any(|it| matches!(it.value, Value::Variable { .. }));
    let variable = if has_variables { VARIABLE } else { "" };
    format!("{}\n{}\n", items.concat(), variable.replace("impl", &format!("{ALLOW}\nimpl")))
}

fn type_definition(Type { name, definition }: &Type) -> String {
    match definition {
        // An opaque handle: never followed, and maybe garbage.
        Definition::Alias(c_type) if c_type.ends_with('*') => format!("pub type {name} = usize;"),
        Definition::Alias(c_type) => format!("pub type {name} = {};", rust_type(c_type)),
        Definition::Enum => format!("pub type {name} = {};", rust_type("int")),
        Definition::Struct(fields) => {
            let field = |(field, length): &(String, Option<usize>)| match length {
                Some(length) => format!("    pub {field}: [{}; {length}],\n", rust_type("int")),
                None => format!("    pub {field}: {},\n", rust_type("int")),
            };
            let body: String = fields.iter().map(field).collect();
            let attributes = "#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]\n#[repr(C)]";
            format!("{attributes}\npub struct {name} {{\n{body}}}")
        }
    }
}

fn callback(callback: &Function) -> String {
    let mut parameters: Vec<_> = callback.plain().parameters().map(parameter_type).collect();
    parameters.extend(callback.variadic.then(|| "...".into()));
    let (name, parameters, returns) =
        (&callback.name, parameters.join(", "), return_type(callback));
    format!("pub type {name} = Option<unsafe extern \"C-unwind\" fn({parameters}){returns}>;")
}

fn constant(
    table: &Table,
    Constant { name, c_type, value, .. }: &Constant,
    variables: Variables,
) -> Option<String> {
    let alias = table.types.iter().find_map(|t| match &t.definition {
        Definition::Alias(alias) if t.name == *c_type => Some(alias),
        _ => None,
    });
    let rust = if c_type.ends_with('*') { "usize".into() } else { rust_type(c_type) };
    let value = match value {
        Value::Number(number) => match alias.unwrap_or(c_type).as_str() {
            "int" => (*number as i32).to_string(),
            pointer if pointer.ends_with('*') => (*number as usize).to_string(),
            _ => number.to_string(),
        },
        Value::Same(other) => other.clone(),
        Value::Text(_) | Value::Function(_) => return None,
        Value::Variable { .. } if variables == Variables::Imported => {
            return Some(format!("unsafe extern \"C\" {{ pub safe static {name}: Variable; }}"));
        }
        // Each points at memory of its own, which no user's pointer can equal.
        Value::Variable { .. } => {
            return Some(format!(
                "#[unsafe(no_mangle)]\npub static {name}: Variable = {{\n    \
                 static mut TARGET: [u64; 4] = [0; 4];\n    \
                 Variable(::core::sync::atomic::AtomicPtr::new((&raw mut TARGET).cast()))\n}};"
            ));
        }
    };
    Some(format!("pub const {name}: {rust} = {value};"))
}
