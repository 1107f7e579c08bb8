//! Generates `mpi.h` and `mpi-ext.h`.

use crate::table::{Constant, Definition, Direction, Form, Kind, Parameter, Passing, Returns};
use crate::table::{Table, Type, Value};
use crate::{Abi, MPICH_RELEASE};

const PROLOGUE: &str = r#"#ifndef MPI_INCLUDED
#define MPI_INCLUDED

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* C89 and C++98 have long long only as an extension. */
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wlong-long"
#endif

"#;

/// What programs test to learn which MPICH they are compiled for.
const MPICH_MACROS: &str = "\
#define MPICH 1
#define MPICH_HAS_C2F 1
#define MPICH_RELEASE_TYPE_ALPHA 0
#define MPICH_RELEASE_TYPE_BETA 1
#define MPICH_RELEASE_TYPE_RC 2
#define MPICH_RELEASE_TYPE_PATCH 3
#define MPICH_CALC_VERSION(major, minor, revision, type, patch) \\
    (10000000 * (major) + 100000 * (minor) + 1000 * (revision) + 100 * (type) + (patch))
#define MPI_FILE_DEFINED
#define MPIO_USES_MPI_REQUEST
#define MPIO_Request MPI_Request
#define MPIO_Test MPI_Test
#define MPIO_Wait MPI_Wait
";

/// What mpi4py, built from source, must be told before it calls the fault tolerance functions.
const MPI4PY_FEATURES: [&str; 11] = [
    "Comm_revoke",
    "Comm_is_revoked",
    "Comm_get_failed",
    "Comm_ack_failed",
    "Comm_agree",
    "Comm_iagree",
    "Comm_shrink",
    "Comm_ishrink",
    "ERR_REVOKED",
    "ERR_PROC_FAILED",
    "ERR_PROC_FAILED_PENDING",
];

pub const EXTENSIONS_HEADER: &str = "\
/* For programs written for Open MPI. Muster declares its extensions in mpi.h. */
#ifndef MPI_EXT_INCLUDED
#define MPI_EXT_INCLUDED

#include \"mpi.h\"

#define OMPI_HAVE_MPI_EXT_FTMPI 1

#endif
";

const EPILOGUE: &str = "
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

#ifdef __cplusplus
}
#endif

#endif
";

fn mpich_identity() -> String {
    let [major, minor, patch] = MPICH_RELEASE;
    let number = 10_000_000 * major + 100_000 * minor + 1000 * patch + 300;
    format!(
        "#define MPICH_NAME {major}\n#define MPICH_VERSION \"{major}.{minor}.{patch}\"\n\
         #define MPICH_NUMVERSION {number}\n{MPICH_MACROS}"
    )
}

pub fn header(table: &Table) -> String {
    let (abi, identity) = match table.abi {
        Abi::Mpich => ("the ABI of MPICH", mpich_identity()),
        Abi::Standard => ("the standard ABI", String::new()),
    };
    let mut lines = vec![
        format!("/* Muster's MPI interface, with {abi}. Generated from the API table. */"),
        format!("{PROLOGUE}#define MUSTER_VERSION \"{}\"", env!("CARGO_PKG_VERSION")),
        identity,
    ];
    lines.extend(table.types.iter().map(|t| typedef(table, t)));
    lines.push(String::new());
    let callbacks = table.callbacks.iter().filter(|it| table.declares(it)).map(|it| it.plain());
    lines.extend(callbacks.map(|c| format!("typedef {};", declaration(c, &c.name()))));
    lines.push(String::new());
    lines.extend(table.constants.iter().filter_map(|constant| definition(table, constant)));
    let mut functions = Vec::new();
    for constant in &table.constants {
        if let Value::Function(name) = &constant.value
            && !functions.contains(&name)
        {
            lines.push(format!("{} {name};", constant.c_type.trim_end_matches('*')));
            functions.push(name);
        }
    }
    for prefix in ["", "P"] {
        lines.push(String::new());
        let prototype = |form: Form| declaration(form, &format!("{prefix}{}", form.name())) + ";";
        lines.extend(table.forms().filter(|form| table.declares(form.function)).map(prototype));
        lines.push(String::new());
        lines.extend(table.forms().filter_map(|form| conversion_macro(form, prefix)));
    }
    lines.push("\n#ifndef PyMPI_SKIP_MPIULFM".into());
    lines.extend(MPI4PY_FEATURES.map(|name| format!("#define PyMPI_HAVE_MPIX_{name} 1")));
    lines.push("#endif".into());
    lines.push(EPILOGUE.into());
    lines.join("\n")
}

fn typedef(table: &Table, Type { name, definition }: &Type) -> String {
    match definition {
        Definition::Alias(c_type) => format!("typedef {};", declare(c_type, name)),
        Definition::Enum => {
            let enumerator = |constant: &Constant| match constant.value {
                Value::Number(value) if constant.c_type == *name => {
                    Some(format!("    {} = {value}", constant.name))
                }
                _ => None,
            };
            let body: Vec<_> = table.constants.iter().filter_map(enumerator).collect();
            format!("typedef enum {name} {{\n{}\n}} {name};", body.join(",\n"))
        }
        Definition::Struct(fields) => {
            let field = |(field, length): &(String, Option<usize>)| match length {
                Some(length) => format!("    int {field}[{length}];\n"),
                None => format!("    int {field};\n"),
            };
            let body: String = fields.iter().map(field).collect();
            format!("typedef struct {name} {{\n{body}}} {name};")
        }
    }
}

fn definition(table: &Table, Constant { name, c_type, value, .. }: &Constant) -> Option<String> {
    if table.types.iter().any(|t| t.name == *c_type && matches!(t.definition, Definition::Enum)) {
        return None;
    }
    let text = match value {
        Value::Variable { settable: true } => return Some(format!("extern {c_type} {name};")),
        Value::Variable { .. } => return Some(format!("extern {c_type} const {name};")),
        // No cast, so that the preprocessor can compare them.
        Value::Number(number @ 0..) if c_type == "int" => number.to_string(),
        Value::Number(number) if c_type == "int" => format!("({number})"),
        Value::Number(number @ 0x100..) => format!("(({c_type}){number:#x})"),
        Value::Number(number) => format!("(({c_type}){number})"),
        Value::Function(function) => format!("(({c_type}){function})"),
        Value::Text(text) | Value::Same(text) => text.clone(),
    };
    Some(format!("#define {name} {text}"))
}

/// As in MPICH, converting an integer handle is a cast, and so is a constant expression.
fn conversion_macro(form: Form, prefix: &str) -> Option<String> {
    let name = form.name();
    let Returns::Value(c_type) = &form.function.returns else { return None };
    let is_cast = (name.ends_with("_c2f") || name.ends_with("_f2c")) && !name.contains("File");
    is_cast.then(|| format!("#define {prefix}{name}(handle) (({c_type})(handle))"))
}

fn declare(c_type: &str, name: &str) -> String {
    let base = c_type.trim_end_matches('*');
    format!("{} {}{name}", base.trim_end(), &c_type[base.len()..])
}

/// Arrays are declared as pointers: GCC warns when a sentinel such as `MPI_STATUSES_IGNORE` is
/// passed for one that has brackets.
fn parameter((parameter, kind): (&Parameter, &Kind)) -> String {
    let (name, c_type) = (&parameter.name, &kind.c_type);
    let constness = if parameter.direction == Direction::In { "const " } else { "" };
    match (kind.passing, c_type.split_once('[')) {
        (Passing::Callback, _) => format!("{c_type} *{name}"),
        (_, Some((element, length))) => format!("{constness}{element} {name}[][{length}"),
        (Passing::Address, _) => declare(c_type, name),
        _ if parameter.is_pointer() => declare(&format!("{constness}{c_type}*"), name),
        _ => declare(c_type, name),
    }
}

/// The function's type, around `declarator`.
pub fn declaration(form: Form, declarator: &str) -> String {
    let mut parameters: Vec<_> = form.parameters().map(parameter).collect();
    if form.function.variadic {
        parameters.push("...".into());
    } else if parameters.is_empty() {
        parameters.push("void".into());
    }
    let returns = match &form.function.returns {
        Returns::ErrorCode => "int",
        Returns::Nothing => "void",
        Returns::Value(c_type) => c_type,
    };
    format!("{returns} {declarator}({})", parameters.join(", "))
}
