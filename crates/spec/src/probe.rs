//! Generates the C program that compares a header with the table.

use crate::Abi;
use crate::c::declaration;
use crate::table::{Constant, Definition, Table, Type, Value};

const PROLOGUE: &str = r#"#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define HAS_TYPE(value, ...) _Static_assert(_Generic((value), __VA_ARGS__: 1, default: 0), #value)
#define NUMBER(value) printf("%s %lld\n", #value, (long long)(intptr_t)(value))
#define TEXT(value) printf("%s %s\n", #value, value)

int main(void) {"#;

const MPICH_IDENTITY: &str = r#"TEXT(MPICH_VERSION);
NUMBER(MPICH);
NUMBER(MPICH_NAME);
NUMBER(MPICH_NUMVERSION);
NUMBER(MPICH_CALC_VERSION(1, 2, 3, MPICH_RELEASE_TYPE_RC, 4));"#;

pub fn program(table: &Table) -> String {
    let mut lines = vec![PROLOGUE.to_owned()];
    lines.extend((table.abi == Abi::Mpich).then(|| MPICH_IDENTITY.to_owned()));
    for Type { name, definition } in &table.types {
        lines.push(format!("NUMBER(sizeof({name})); NUMBER(_Alignof({name}));"));
        match definition {
            Definition::Alias(c_type) => lines.push(format!("HAS_TYPE(({name})0, {c_type});")),
            Definition::Struct(fields) => {
                lines.extend(fields.iter().map(|f| format!("NUMBER(offsetof({name}, {}));", f.0)));
            }
            Definition::Enum => {}
        }
    }
    for Constant { name, c_type, value, .. } in table.constants.iter().filter(|it| !it.ours) {
        lines.push(match value {
            Value::Number(_) | Value::Same(_) => format!("NUMBER({name}); NUMBER(sizeof({name}));"),
            Value::Text(_) => format!("TEXT({name});"),
            Value::Function(function) => {
                format!("HAS_TYPE({name}, {c_type}); HAS_TYPE(&{function}, {c_type});")
            }
            Value::Variable { settable: true } => format!("HAS_TYPE(&{name}, {c_type} *);"),
            Value::Variable { .. } => format!("HAS_TYPE(&{name}, {c_type} const *);"),
        });
    }
    for callback in table.callbacks.iter().filter(|callback| table.declares(callback)) {
        let pointer = declaration(callback.plain(), "(*)");
        lines.push(format!("HAS_TYPE(({} *)0, {pointer});", callback.name));
    }
    for form in table.forms().filter(|form| table.declares(form.function)) {
        let (name, pointer) = (form.name(), declaration(form, "(*)"));
        let checks = format!("HAS_TYPE(&{name}, {pointer});\nHAS_TYPE(&P{name}, {pointer});");
        lines.push(match form.function.ours {
            true => format!("#ifdef MUSTER_VERSION\n{checks}\n#endif"),
            false => checks,
        });
    }
    lines.push("return 0;\n}\n".into());
    lines.join("\n")
}
