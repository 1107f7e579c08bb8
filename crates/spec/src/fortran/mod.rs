//! Generates the Fortran bindings, which have the ABI of MPICH.

mod constants;
mod glue;
mod interfaces;
mod intrinsics;

pub use glue::glue;

use crate::table::{Form, Kind, Parameter, Passing, Returns, Table};

const HEADER: &str = include_str!("../../../../fortran/mpif.h.in");
const MODULES: &str = include_str!("../../../../fortran/modules.F90.in");
const SENTINELS: &str = include_str!("../../../../fortran/sentinels.in");

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Of `mpif.h` and the module `mpi`.
    Classic,
    F08,
}

/// A function or callback as one style has it.
#[derive(Clone, Copy)]
struct Binding<'a> {
    form: Form<'a>,
    style: Style,
}

pub fn header(table: &Table) -> String {
    fill(HEADER, &classic_parts(table))
}

pub fn modules(table: &Table) -> String {
    let parts = [
        ("HANDLES", interfaces::handles(table)),
        ("INTERFACES", interfaces::procedures(table, Style::Classic)),
        ("F08_CONSTANTS", constants::declarations(table, Style::F08)),
        ("F08_CALLBACKS", interfaces::callbacks(table) + &constants::predefined(table, Style::F08)),
        ("F08_INTERFACES", interfaces::procedures(table, Style::F08)),
    ];
    fill(&fill(MODULES, &classic_parts(table)), &parts)
}

fn classic_parts(table: &Table) -> [(&'static str, String); 3] {
    [
        ("CONSTANTS", constants::declarations(table, Style::Classic)),
        ("SENTINELS", SENTINELS.into()),
        ("PREDEFINED", constants::predefined(table, Style::Classic)),
    ]
}

fn fill(template: &str, parts: &[(&str, String)]) -> String {
    parts
        .iter()
        .fold(template.into(), |text, (name, part)| text.replace(&format!("@{name}@\n"), part))
}

/// The C types that are derived types in `mpi_f08`.
fn handle_types(table: &Table) -> impl Iterator<Item = &str> {
    table.types.iter().map(|it| it.name.as_str()).filter(|name| is_handle(name))
}

fn is_handle(c_type: &str) -> bool {
    let objects = "Comm Datatype Errhandler File Group Info Message Op Request Session Win";
    c_type.strip_prefix("MPI_").is_some_and(|name| objects.split(' ').any(|it| it == name))
}

fn bindings(table: &Table, style: Style) -> impl Iterator<Item = Binding<'_>> {
    table.forms().map(move |form| Binding { form, style }).filter(|binding| binding.exists())
}

impl<'a> Binding<'a> {
    /// That of the plain form in C.
    fn name(self) -> &'a str {
        &self.form.function.name
    }

    fn exists(self) -> bool {
        let name = self.name();
        let endings =
            ["_c2f", "_f2c", "_c2f08", "_f082c", "_fromint", "_toint", "_enqueue", "_support"];
        if name.starts_with("MPI_T_") || endings.iter().any(|ending| name.ends_with(ending)) {
            return false;
        }
        if self.style == Style::Classic {
            return !self.form.large && !name.ends_with("_c");
        }
        let is_old = ["MPI_Attr_", "MPI_Keyval_", "MPI_Copy_", "MPI_Delete_"]
            .iter()
            .any(|it| name.starts_with(it));
        // Addresses and counts have one kind, so only an `int` tells the forms apart.
        let widens = |it: &Parameter| it.large.is_some() && it.kind.name == "int";
        !is_old
            && !self.form.function.removed
            && (!self.form.large || self.form.function.parameters.iter().any(widens))
    }

    /// The standard's name for the procedure that the linker sees.
    fn specific_name(self) -> String {
        let suffix = match self.style {
            Style::Classic => "",
            Style::F08 if self.has("buffer") => "_f08ts",
            Style::F08 => "_f08",
        };
        self.form.name() + suffix
    }

    /// Fortran passes no command line.
    fn omits(self, parameter: &Parameter) -> bool {
        ["argc", "argv"].contains(&parameter.name.as_str())
            && !self.name().starts_with("MPI_Comm_spawn")
    }

    fn parameters(self) -> impl Iterator<Item = (&'a Parameter, &'a Kind)> {
        self.form.parameters().filter(move |(parameter, _)| !self.omits(parameter))
    }

    fn has(self, kind: &str) -> bool {
        self.parameters().any(|(_, it)| it.name == kind)
    }

    fn has_ierror(self) -> bool {
        self.form.function.returns == Returns::ErrorCode && self.name() != "MPI_Pcontrol"
    }

    fn callbacks(self) -> impl Iterator<Item = &'a Parameter> {
        self.parameters().filter(|(_, kind)| kind.passing == Passing::Callback).map(|(it, _)| it)
    }

    /// Whether a buffer's own address matters. Unless the interface is `bind(C)`, gfortran passes a
    /// copy of a section such as `points%x`, which is gone when the call returns.
    fn is_interoperable(self) -> bool {
        let name = self.name();
        let is_later =
            name.ends_with("_end") || ["MPI_Get_address", "MPI_Free_mem"].contains(&name);
        self.style == Style::F08 && self.has("buffer") && (self.is_nonblocking() || is_later)
    }

    /// Whether the library may use a buffer after the call has returned.
    fn is_nonblocking(self) -> bool {
        let name = self.name();
        self.has("request")
            || self.has("win")
            || name.ends_with("_begin")
            || name.contains("_attach")
    }
}
