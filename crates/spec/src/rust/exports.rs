//! The exported functions: two names over one body, which calls the hand-written implementation.

use std::collections::BTreeSet;

use super::{parameter_type, return_type};
use crate::table::{Form, Kind, Parameter, Returns, Table};

const ALLOW: &str = "#[allow(non_snake_case, unused_unsafe, unused_variables, clippy::all, \
                     clippy::undocumented_unsafe_blocks)]";

pub fn exports(table: &Table) -> String {
    let names = table.forms().flat_map(|form| form.parameters());
    let names: BTreeSet<_> = names.map(|(parameter, _)| parameter.name.as_str()).collect();
    let names = Vec::from_iter(names);
    let export = |(number, form)| {
        export(number, form, table.implementation(form).expect("checked when parsed"), &names)
    };
    let functions: String = table.forms().enumerate().map(export).collect();
    let calls = Vec::from_iter(table.forms().map(|form| form.name()));
    let init = calls.iter().position(|name| name == "MPI_Init");
    let init = init.map_or(String::new(), |number| format!("pub const INIT: u32 = {number};"));
    format!(
        "pub static PARAMETERS: &[&str] = &{names:?};\n\
         pub static CALLS: &[&str] = &{calls:?};\n\
         {init}\n\n{functions}"
    )
}

/// Parameters have the names of `form` and the types of `target`, which it shares a body with.
fn export(number: usize, form: Form, target: Form, all_names: &[&str]) -> String {
    let (name, returns) = (form.name(), return_type(form.function));
    let names = || form.parameters().map(|(parameter, _)| parameter.name.as_str());
    let typed = |(name, parameter)| format!("r#{name}: {}", parameter_type(parameter));
    let parameters = join(names().zip(target.parameters()).map(typed));
    let arguments = join(names().map(|name| format!("r#{name}")));

    let callee = format!("crate::api::{}", implementation_name(&target.function.name));
    let call = if form.function.returns != Returns::ErrorCode {
        format!("unsafe {{ {callee}({arguments}) }}")
    } else {
        let large = target.function.by_form.then(|| target.large.to_string());
        let wrapped =
            join(names().zip(target.parameters()).map(|it| wrap(it, all_names)).chain(large));
        let closure = format!("move || unsafe {{ {callee}({wrapped}) }}");
        let needs = if form.function.anytime { "Nothing" } else { "Init" };
        format!(
            "crate::entry::call({number}, move || Origin::{}, Needs::{needs}, {closure})",
            origin(form, all_names)
        )
    };

    // The body has the exports' ABI so that each of them is a single jump.
    let signature = format!("({parameters}){returns}");
    let mut text = format!(
        "{ALLOW}\nunsafe extern \"C-unwind\" fn body_{name}{signature} {{\n    {call}\n}}\n"
    );
    for prefix in ["", "P"] {
        text += &format!(
            "{ALLOW}\n#[unsafe(no_mangle)]\n\
             pub unsafe extern \"C-unwind\" fn {prefix}{name}{signature} {{\n    \
             unsafe {{ body_{name}({arguments}) }}\n}}\n"
        );
    }
    text + "\n"
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

fn implementation_name(name: &str) -> String {
    name.replacen("MPIX_", "x_", 1).replacen("MPI_", "", 1).to_lowercase()
}

fn wrap((name, (parameter, _)): (&str, (&Parameter, &Kind)), all_names: &[&str]) -> String {
    let place = all_names.binary_search(&name).expect("every name is listed");
    if parameter.is_required_scalar() {
        format!("Out::new(r#{name}, {place})?")
    } else if parameter.large.is_some() && !parameter.is_pointer() {
        format!("Arg::new(r#{name} as i64, {place})")
    } else {
        format!("Arg::new(r#{name}, {place})")
    }
}

/// Whose error handler hears of a failure.
fn origin(form: Form, all_names: &[&str]) -> String {
    let given = |object| {
        let place = all_names.binary_search(&"errhandler").expect("every name is listed");
        format!("New{object}(unsafe {{ Arg::new(errhandler, {place}) }})")
    };
    match form.function.name.as_str() {
        "MPI_Session_init" => return given("Session"),
        "MPI_Comm_create_from_group" | "MPI_Intercomm_create_from_groups" => return given("Comm"),
        "MPI_File_open"
        | "MPI_File_delete"
        | "MPI_File_close"
        | "MPI_Register_datarep"
        | "MPI_Register_datarep_c" => return "File(MPI_FILE_NULL)".into(),
        name if name.starts_with("MPI_T_") => return "Tool".into(),
        _ => {}
    }
    let handle = form.parameters().find_map(|(parameter, kind)| {
        let object = kind.c_type.strip_prefix("MPI_")?;
        (["Comm", "Win", "File", "Session"].contains(&object) && !parameter.is_pointer())
            .then(|| format!("{object}(r#{})", parameter.name))
    });
    handle.unwrap_or_else(|| "None".into())
}
