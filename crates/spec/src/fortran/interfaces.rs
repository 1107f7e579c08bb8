//! The declarations in the modules.

use super::{Binding, Style, bindings, handle_types, is_handle};
use crate::table::{Direction, Kind, Parameter, Passing, Returns, Table};

/// Where an interface stands, which changes how it takes addresses.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Procedure,
    /// The twin in the module `mpi` that gives a `C_PTR`.
    WithPointer,
    Callback,
}

/// The derived types, and their comparisons.
pub fn handles(table: &Table) -> String {
    let mut text = String::new();
    for handle in handle_types(table) {
        text += &format!("  type, bind(C) :: {handle}\n    integer :: MPI_VAL\n  end type\n");
        for (operator, name) in [("==", "eq"), ("/=", "neq")] {
            text += &format!(
                "  interface operator({operator})\n    \
                 elemental logical function {handle}_{name}(a, b)\n      import\n      \
                 type({handle}), intent(in) :: a, b\n    end function\n  end interface\n"
            );
        }
    }
    text
}

pub fn callbacks(table: &Table) -> String {
    let all = table.callbacks.iter().map(|it| Binding { form: it.plain(), style: Style::F08 });
    let bodies = all.filter(|it| it.exists()).map(|it| body(it, it.name(), Role::Callback));
    format!("  abstract interface\n{}  end interface\n", bodies.collect::<String>())
}

pub fn procedures(table: &Table, style: Style) -> String {
    let mut text = String::new();
    // Programs pass the removed ones integers of any kind.
    for binding in bindings(table, style).filter(|it| !it.form.function.removed) {
        let generic = match binding.name().strip_suffix("_c") {
            // A procedure's arguments cannot tell two forms apart.
            Some(plain) if binding.callbacks().next().is_none() => plain,
            _ => binding.name(),
        };
        for prefix in ["", "P"] {
            let name = format!("{prefix}{}", binding.specific_name());
            let mut bodies = body(binding, &name, Role::Procedure);
            if binding.has_pointer_twin() {
                bodies += &body(binding, &format!("{name}_cptr"), Role::WithPointer);
            }
            let is_generic = style == Style::F08 || binding.has_pointer_twin();
            let generic = if is_generic { format!(" {prefix}{generic}") } else { String::new() };
            text += &format!("  interface{generic}\n{bodies}  end interface\n");
        }
    }
    if style == Style::F08 {
        let sync = "type(*), dimension(..), asynchronous :: buf";
        text += &format!(
            "  interface MPI_F_sync_reg\n    subroutine MPI_F_sync_reg_f08ts(buf)\n      {sync}\n    \
             end subroutine\n  end interface\n"
        );
    } else {
        let sync = unchecked("buf");
        text += &format!(
            "  interface\n    subroutine MPI_F_sync_reg(buf)\n{sync}    end subroutine\n  end interface\n"
        );
    }
    text
}

impl Binding<'_> {
    pub(super) fn has_pointer_twin(self) -> bool {
        self.style == Style::Classic && self.parameters().any(|(it, _)| it.name == "baseptr")
    }
}

/// The table has C's names, which differ in three places.
fn dummy<'a>(binding: Binding, parameter: &'a Parameter) -> &'a str {
    match parameter.name.as_str() {
        "indx" => "index",
        "error" => "err",
        "dest" if binding.name() == "MPI_Precv_init" => "source",
        name => name,
    }
}

fn body(binding: Binding, name: &str, role: Role) -> String {
    let mut dummies = Vec::from_iter(binding.parameters().map(|(it, _)| dummy(binding, it)));
    let mut lines =
        String::from_iter(binding.parameters().map(|it| declaration(binding, it, role)));
    if binding.has_ierror() {
        let is_optional = binding.style == Style::F08 && role == Role::Procedure;
        let attributes = if is_optional { ", optional, intent(out)" } else { "" };
        lines += &format!("      integer{attributes} :: ierror\n");
        dummies.push("ierror");
    }
    let unit = match &binding.form.function.returns {
        Returns::Value(c_type) => {
            lines += &format!("      {} :: {name}\n", number(c_type));
            "function"
        }
        _ => "subroutine",
    };
    let dummies =
        Vec::from_iter(dummies.chunks(4).map(|some| some.join(", "))).join(", &\n        ");
    let pointers =
        if lines.contains("C_PTR") { "      use iso_c_binding, only: C_PTR\n" } else { "" };
    let is_bound = role == Role::Procedure && binding.is_interoperable();
    let linkage = if is_bound { format!(" &\n        ) C_NAME({name:?})") } else { ")".into() };
    format!("    {unit} {name}({dummies}{linkage}\n{pointers}      import\n{lines}    end {unit}\n")
}

fn number(c_type: &str) -> &'static str {
    match c_type {
        "double" => "real(selected_real_kind(15))",
        "MPI_Aint" => "integer(MPI_ADDRESS_KIND)",
        "MPI_Count" => "integer(MPI_COUNT_KIND)",
        "MPI_Offset" => "integer(MPI_OFFSET_KIND)",
        _ => "integer",
    }
}

/// An argument of any type, kind and rank. Each compiler takes the other's line for a comment.
fn unchecked(name: &str) -> String {
    format!(
        "      !GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n      !DIR$ IGNORE_TKR {name}\n      \
         type(*), dimension(*) :: {name}\n"
    )
}

fn declaration(binding: Binding, (parameter, kind): (&Parameter, &Kind), role: Role) -> String {
    let (name, is_f08) = (dummy(binding, parameter), binding.style == Style::F08);
    let is_array = parameter.length.is_some();
    let shape = if is_array { "(*)" } else { "" };
    let (declared, shape) = match kind.name.as_str() {
        "buffer" if role == Role::Callback => {
            return format!("      type(C_PTR), value :: {name}\n");
        }
        "buffer" if is_f08 => ("type(*), dimension(..)".into(), ""),
        "buffer" => return unchecked(name),
        "address" if is_f08 || role == Role::WithPointer => ("type(C_PTR)".into(), ""),
        "address" if name == "buffer_addr" => return unchecked(name),
        "address" | "attribute" | "state" => (number("MPI_Aint").into(), ""),
        "logical" | "boolean" => ("logical".into(), shape),
        "range" => ("integer".into(), "(3, *)"),
        "string" => ("character(len=*)".into(), ""),
        "argv" => ("character(len=*)".into(), if is_array { "(count, *)" } else { "(*)" }),
        "status" if is_f08 => ("type(MPI_Status)".into(), shape),
        "f08_status" => ("type(MPI_Status)".into(), ""),
        "status" if is_array => ("integer".into(), "(MPI_STATUS_SIZE, *)"),
        "status" | "f_status" => ("integer".into(), "(MPI_STATUS_SIZE)"),
        _ if kind.passing == Passing::Callback => {
            let attribute =
                if is_f08 { format!("procedure({})", kind.name) } else { "external".into() };
            return format!("      {attribute} :: {name}\n");
        }
        _ if is_f08 && is_handle(&kind.c_type) => (format!("type({})", kind.c_type), shape),
        _ => (number(&kind.c_type).to_owned(), shape),
    };
    let attributes = if is_f08 && role == Role::Procedure {
        attributes(binding, parameter, kind)
    } else {
        String::new()
    };
    format!("      {declared}{attributes} :: {name}{shape}\n")
}

/// No output is `intent(out)`: some are sentinels, and some keep their value when a flag is false.
fn attributes(binding: Binding, parameter: &Parameter, kind: &Kind) -> String {
    let is_buffer = kind.name == "buffer";
    let intent = match parameter.direction {
        Direction::In | Direction::Ref if parameter.name != "location" => ", intent(in)",
        Direction::Mutable if !is_buffer => ", intent(in)",
        Direction::Out | Direction::Inout if !is_buffer => ", intent(inout)",
        _ => "",
    };
    let name = binding.name();
    let is_written_later = binding.has("request")
        && ["newcomm", "flag"].contains(&&*parameter.name)
        && name.contains("_Comm_");
    let is_in_use = is_buffer && binding.is_interoperable();
    format!("{intent}{}", if is_written_later || is_in_use { ", asynchronous" } else { "" })
}
