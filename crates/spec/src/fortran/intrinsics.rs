//! The exports that have no C function behind them. The names with `_MOD_` are gfortran's for what
//! MPICH's modules define, which programs that were built against those import.

use super::{constants, handle_types, is_handle};
use crate::table::Table;

pub fn exports(table: &Table) -> String {
    [callbacks(table), comparisons(table), handles(table), sizeofs()].concat()
}

fn callbacks(table: &Table) -> String {
    let mut text = String::new();
    for name in constants::callbacks(table).map(|(name, _)| name.to_lowercase()) {
        let mut kinds = ["dup", "null_copy", "null_delete", "conversion"].into_iter();
        let kind = kinds.find(|it| name.contains(it)).expect("a known kind of callback");
        let width = if name == "mpi_dup_fn" { "c_int" } else { "isize" };
        let symbols =
            [format!("{name}_"), format!("{name}__"), format!("__mpi_f08_callbacks_MOD_{name}")];
        text.extend(symbols.map(|symbol| format!("predefined!({kind}, {symbol:?}, {width});\n")));
    }
    text
}

fn comparisons(table: &Table) -> String {
    let mut text = String::new();
    for object in handle_types(table).map(|handle| handle["MPI_".len()..].to_lowercase()) {
        for (name, is_equal) in [("eq", true), ("neq", false)] {
            let of_f08 = ["X", "f08_X_f", "f_X_f08"].map(|form| {
                format!("__mpi_f08_types_MOD_mpi_{object}_{}", form.replace('X', name))
            });
            let others =
                [format!("mpi_{object}_{name}_"), format!("__mpi_constants_MOD_{object}{name}")];
            text.extend(
                others
                    .iter()
                    .chain(&of_f08)
                    .map(|symbol| format!("comparison!({symbol:?}, {is_equal});\n")),
            );
        }
    }
    text
}

fn handles(table: &Table) -> String {
    let export = |(name, _, value): (&str, _, _)| {
        let symbol = format!("__mpi_f08_compile_constants_MOD_{}", name.to_lowercase());
        format!("#[unsafe(export_name = {symbol:?})]\nstatic F08_{name}: c_int = {value};\n")
    };
    constants::numbers(table).filter(|(_, c_type, _)| is_handle(c_type)).map(export).collect()
}

fn sizeofs() -> String {
    let mut text = "sizeof!(\"mpi_sizeof_f08ts_\", None);\n".to_owned();
    let described = "character logical xint8 xint16 xint32 xint64 xreal32 xreal64 xreal128 \
        xcomplex32 xcomplex64 xcomplex128";
    for name in described.split(' ') {
        text += &format!("sizeof!(\"__mpi_f08_types_MOD_mpi_sizeof_{name}\", None);\n");
    }
    for name in "ch1 l4 i1 i2 i4 i8 r4 r8 cx8 cx16".split(' ') {
        let bytes = name.trim_start_matches(char::is_alphabetic);
        for rank in ["", "v"] {
            text += &format!(
                "sizeof!(\"__mpi_sizeofs_MOD_mpi_sizeof_{name}{rank}\", Some({bytes}));\n"
            );
        }
    }
    text
}
