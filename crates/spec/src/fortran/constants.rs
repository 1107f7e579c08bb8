//! Named constants and predefined callbacks.

use super::{Style, is_handle};
use crate::table::{Constant, Table, Value};

/// Those that C lacks. The status's fields count from 1.
const FORTRAN_ALONE: [(&str, i64); 8] = [
    ("MPI_INTEGER_KIND", 4),
    ("MPI_ADDRESS_KIND", 8),
    ("MPI_COUNT_KIND", 8),
    ("MPI_OFFSET_KIND", 8),
    ("MPI_STATUS_SIZE", 5),
    ("MPI_SOURCE", 3),
    ("MPI_TAG", 4),
    ("MPI_ERROR", 5),
];

/// Each as its name, its C type and its value in Fortran.
pub fn numbers(table: &Table) -> impl Iterator<Item = (&str, &str, i64)> {
    let own = FORTRAN_ALONE.into_iter().map(|(name, value)| (name, "int", value));
    own.chain(table.constants.iter().filter_map(|constant| {
        let (name, c_type) = (constant.name.as_str(), constant.c_type.as_str());
        let is_for_c = ["MPI_T_", "MPI_F_", "MPIX_GPU_"].iter().any(|it| name.starts_with(it));
        let is_number = ["int", "MPI_Offset"].contains(&c_type) || is_handle(c_type);
        (is_number && !is_for_c).then(|| (name, c_type, value(table, constant)))
    }))
}

fn value(table: &Table, constant: &Constant) -> i64 {
    match &constant.value {
        // Fortran's strings have no null at their end.
        Value::Number(number) if constant.name.starts_with("MPI_MAX_") => number - 1,
        // MPICH's programs ask for a predefined attribute by the key after C's.
        Value::Number(number) if constant.list.as_deref() == Some("PREDEFINED_KEYS") => number + 1,
        Value::Number(number) => (*number as i32).into(),
        Value::Same(name) => {
            value(table, table.constants.iter().find(|it| it.name == *name).expect("it is defined"))
        }
        _ => unreachable!("{} is no number", constant.name),
    }
}

pub fn declarations(table: &Table, style: Style) -> String {
    let declare = |(name, c_type, value)| {
        if style == Style::F08 && is_handle(c_type) {
            return format!("  type({c_type}), parameter :: {name} = {c_type}({value})\n");
        }
        let kind = if c_type == "MPI_Offset" { "(KIND=MPI_OFFSET_KIND)" } else { "" };
        format!("      INTEGER{kind} {name}\n      PARAMETER ({name}={value})\n")
    };
    numbers(table).map(declare).collect()
}

/// Each as its name and that of its type.
pub fn callbacks(table: &Table) -> impl Iterator<Item = (&str, &str)> {
    table.constants.iter().filter_map(|constant| {
        let c_type = constant.c_type.strip_suffix('*')?;
        table
            .callbacks
            .iter()
            .any(|it| it.name == c_type)
            .then_some((constant.name.as_str(), c_type))
    })
}

pub fn predefined(table: &Table, style: Style) -> String {
    let declare = |(name, c_type): (&str, &str)| match style {
        Style::Classic if c_type.ends_with("_c") => String::new(),
        Style::Classic => format!("      EXTERNAL {name}\n"),
        Style::F08 if ["MPI_Copy_function", "MPI_Delete_function"].contains(&c_type) => {
            String::new()
        }
        Style::F08 => format!("  procedure({c_type}) :: {name}\n"),
    };
    callbacks(table).map(declare).collect()
}
