//! The exports of `libmpifort`. Each converts its arguments with the helpers of `crates/fortran`,
//! and calls the C function of its name, so that a profiling library sees the call once.

use super::{Binding, Style, bindings, intrinsics};
use crate::rust::{parameter_type, return_type};
use crate::table::{Direction, Form, Kind, Parameter, Passing, Table};

pub fn glue(table: &Table) -> String {
    let imports: String = table.forms().map(import).collect();
    let mut text = format!(
        "pub mod c {{\nuse crate::abi::*;\nunsafe extern \"C-unwind\" {{\n{imports}}}\n}}\n"
    );
    for style in [Style::Classic, Style::F08] {
        text.extend(bindings(table, style).map(exports));
    }
    text + &intrinsics::exports(table)
}

fn c_signature(form: Form) -> String {
    let parameters =
        Vec::from_iter(form.parameters().map(|it| format!("_: {}", parameter_type(it))));
    format!("({}){}", parameters.join(", "), return_type(form.function))
}

fn import(form: Form) -> String {
    let (name, signature) = (form.name(), c_signature(form));
    format!("pub fn {name}{signature};\npub fn P{name}{signature};\n")
}

fn exports(binding: Binding) -> String {
    // Every argument comes by reference, and the lengths of strings come last.
    let mut inputs =
        Vec::from_iter(binding.parameters().map(|(it, _)| (format!("r#{}", it.name), "Ref")));
    inputs.extend(binding.has_ierror().then(|| ("ierror".into(), "Ref")));
    let strings =
        binding.parameters().filter(|(_, kind)| ["string", "argv"].contains(&&*kind.name));
    inputs.extend(strings.map(|(it, _)| (format!("{}_length", it.name), "usize")));
    let parameters: String = inputs.iter().map(|(name, of)| format!("{name}: {of}, ")).collect();
    let arguments: String = inputs.iter().map(|(name, _)| format!("{name}, ")).collect();
    let returns = if binding.has_ierror() || binding.form.function.variadic {
        String::new()
    } else {
        return_type(binding.form.function)
    };

    let (name, signature) = (binding.specific_name(), c_signature(binding.form));
    let mut text = format!(
        "#[inline(never)]\nunsafe extern \"C-unwind\" fn {name}({parameters}layout: Layout, \
         call: unsafe extern \"C-unwind\" fn{signature}){returns} {{ unsafe {{\n{}\n}} }}\n",
        body(binding)
    );
    let mut endings = vec!["_"];
    endings.extend((binding.style == Style::Classic).then_some("__"));
    endings.extend(if binding.has_pointer_twin() { &["_cptr_", "_cptr__"][..] } else { &[] });
    let mut symbols = Vec::new();
    for prefix in ["", "P"] {
        let native = |ending| (format!("{prefix}{name}{ending}").to_lowercase(), prefix, "Native");
        symbols.extend(endings.iter().map(native));
        if binding.is_interoperable() {
            symbols.push((format!("{prefix}{name}"), prefix, "Interoperable"));
        }
    }
    if binding.style == Style::F08 {
        // As MPICH's module spells the profiling name.
        symbols.push((format!("P{}_", name.replacen('_', "R_", 1)).to_lowercase(), "P", "Native"));
    }
    for (symbol, prefix, layout) in symbols {
        text += &format!(
            "#[unsafe(export_name = {symbol:?})]\n\
             unsafe extern \"C-unwind\" fn export_{symbol}({parameters}){returns} {{ \
             unsafe {{ {name}({arguments}Layout::{layout}, c::{prefix}{}) }} }}\n",
            binding.form.name()
        );
    }
    text
}

/// The helpers in the call's arguments write their results when the statement ends, last to first.
fn body(binding: Binding) -> String {
    let arguments = Vec::from_iter(binding.form.parameters().map(|it| argument(binding, it)));
    let call = format!("call({})", arguments.join(", "));
    if !binding.has_ierror() {
        return call + if binding.form.function.variadic { ";" } else { "" };
    }
    if binding.style == Style::F08 && binding.has("buffer") {
        let (sections, request) =
            (sections(binding), if binding.has("request") { "request" } else { "null_mut()" });
        return format!(
            "{sections}let code = match sections.check({}) {{ Ok(()) => {call}, Err(code) => code }};\nsections.finish(code, {request});\nreport(ierror, code);",
            hearer(binding)
        );
    }
    format!("let code = {call};\nreport(ierror, code);")
}

/// Whose error handler is told of a buffer that cannot be used.
fn hearer(binding: Binding) -> String {
    let is_given = |(it, _): &(&Parameter, &Kind)| it.direction == Direction::In;
    let object = binding
        .parameters()
        .filter(is_given)
        .find(|(_, it)| ["comm", "win", "file"].contains(&&*it.name));
    match object {
        Some((it, kind)) => {
            format!("|| Hearer::{}(read(r#{}))", &kind.c_type["MPI_".len()..], it.name)
        }
        None => "|| Hearer::Comm(MPI_COMM_SELF)".into(),
    }
}

/// Turns each descriptor into an address, and maybe another count and datatype.
fn sections(binding: Binding) -> String {
    let name = binding.name();
    let mut text = "let mut sections = Sections::default();\n".to_owned();
    let parameters = Vec::from_iter(binding.parameters());
    // There a count is that of one rank's block, or the datatype is reduced.
    let is_collective =
        parameters.iter().any(|(it, _)| it.name == "recvbuf" || it.name == "inoutbuf")
            && !name.contains("endrecv");
    let may_copy = !binding.is_nonblocking()
        || (binding.has("request") && !binding.has("win") && !name.starts_with("MPI_P"));
    for (place, (parameter, _)) in
        parameters.iter().enumerate().filter(|(_, it)| it.1.name == "buffer")
    {
        let buffer = format!("r#{}", parameter.name);
        let fallback = match parameter.direction {
            _ if !may_copy => "Fallback::Refuse",
            Direction::In => "Fallback::CopyIn",
            _ => "Fallback::CopyInOut",
        };
        let is_one_address = name.ends_with("_end")
            || ["Get_address", "Free_mem", "Win_detach", "Fetch_and_op", "Compare_and_swap"]
                .contains(&&name["MPI_".len()..]);
        text += &format!("let {buffer} = Descriptor::new({buffer}, layout);\n");
        text += &match parameters[place + 1..] {
            _ if is_one_address => format!("let {buffer} = {buffer}.base();\n"),
            [(count, _), (datatype, kind), ..] if kind.name == "datatype" && !is_collective => {
                let (width, count, datatype) =
                    (parameter_type(parameters[place + 1]), &count.name, &datatype.name);
                format!(
                    "let mut {count} = read::<{width}>({count});\nlet mut {datatype} = read({datatype});\n\
                     let {buffer} = sections.describe({buffer}, &mut {count}, &mut {datatype}, {fallback});\n\
                     let ({count}, {datatype}): (Ref, Ref) = ((&raw mut {count}).cast(), (&raw mut {datatype}).cast());\n"
                )
            }
            _ => format!("let {buffer} = sections.gather({buffer}, {fallback});\n"),
        };
    }
    text
}

fn argument(binding: Binding, (parameter, kind): (&Parameter, &Kind)) -> String {
    let (function, name) = (binding.name(), parameter.name.as_str());
    let (it, length) = (format!("r#{name}"), format!("{name}_length"));
    let (is_input, is_array) = (parameter.direction == Direction::In, parameter.length.is_some());
    let integer = if kind.name.starts_with("int_") { "c_int" } else { "isize" };
    let keyval = || &binding.form.function.parameters[1].name;
    match kind.name.as_str() {
        _ if binding.omits(parameter) => "Default::default()".into(),
        "buffer" => format!("sentinel::buffer({it})"),
        "status" => format!("sentinel::status({it})"),
        "weight" => format!("sentinel::weights({it})"),
        _ if name == "array_of_errcodes" => format!("sentinel::errcodes({it})"),
        "address" if name == "buffer_addr" => {
            format!(
                "Detached::new({}).get()",
                if binding.style == Style::F08 { &it } else { "null_mut()" }
            )
        }
        "file" if is_input => format!("c::PMPI_File_f2c(read({it}))"),
        "file" => format!("FileOut::new({it}).get()"),
        "index" if is_array => format!("Indices::new({it}, outcount).get()"),
        "index" => format!("Index::new({it}).get()"),
        "request"
            if parameter.direction != Direction::Out && takes_part_in_completion(function) =>
        {
            let count =
                parameter.length.as_ref().map_or("1".into(), |count| format!("read({count})"));
            let given = |names: &[&str]| {
                let mut all = binding.parameters().map(|(it, _)| it.name.as_str());
                all.find(|it| names.contains(it)).unwrap_or("null_mut()")
            };
            let step = match function {
                "MPI_Start" | "MPI_Startall" => "Start".into(),
                "MPI_Request_free" => "Free".into(),
                _ => format!(
                    "Complete(Completed {{ flag: {}, count: {}, indices: {} }})",
                    given(&["flag"]),
                    given(&["outcount"]),
                    given(&["indx", "array_of_indices"])
                ),
            };
            let watch = format!("Watch::new({it}, {count}, Step::{step}).get()");
            if parameter.is_pointer() { watch } else { format!("*{watch}") }
        }

        "string" if !is_input => format!("TextOut::new({it}, {length}).get()"),
        "string"
            if name.ends_with("_name") && function.ends_with("_set_name") || name == "string" =>
        {
            format!("text::name({it}, {length}).as_ptr()")
        }
        "string" if name == "command" => {
            format!("text::at_root(root, comm, || text::trimmed({it}, {length})).as_ptr()")
        }
        "string" => format!("text::trimmed({it}, {length}).as_ptr()"),
        _ if ["buflen", "pset_len"].contains(&name) => format!("Length::new({it}).get()"),
        "argv" => {
            let list = match name {
                "argv" => format!("Words::arguments({it}, {length})"),
                "array_of_commands" => format!("Words::commands({it}, {length}, read(count))"),
                _ => format!("Table::new({it}, {length}, read(count))"),
            };
            format!("text::at_root(root, comm, || {list}).get()")
        }

        // MPI-1 had addresses in default integers.
        "aint" if binding.form.function.removed => match parameter.direction {
            Direction::Out => format!("Narrow::new({it}).get()"),
            _ if is_array => format!("widen({it}, read(count)).as_ptr()"),
            _ => format!("read::<c_int>({it}) as isize"),
        },

        "attribute" | "int_attribute" if is_input => {
            format!("attribute::store(read({}), read::<{integer}>({it}) as isize)", keyval())
        }
        "attribute" | "int_attribute" => {
            format!("Found::<{integer}>::new(read({}), {it}, flag).get()", keyval())
        }
        _ if name.ends_with("keyval") && binding.has("logical") => {
            format!("attribute::key_in_c(read({it}))")
        }
        // C calls error handlers and reductions as Fortran does.
        _ if kind.passing == Passing::Callback
            && !binding.parameters().any(|(it, _)| it.name == "extra_state") =>
        {
            format!("std::mem::transmute({it})")
        }
        _ if kind.passing == Passing::Callback => {
            let width = if binding.has("int_state") { "c_int" } else { "isize" };
            let large = if kind.name.ends_with("_c") { "MPI_Count" } else { "c_int" };
            match name {
                _ if name.contains("copy") => format!("Some(attribute::copy::<{width}>)"),
                _ if name.contains("delete") => format!("Some(attribute::delete::<{width}>)"),
                "read_conversion_fn" => format!("datarep::conversion::<{large}, 0>({it})"),
                "write_conversion_fn" => format!("datarep::conversion::<{large}, 1>({it})"),
                "dtype_file_extent_fn" => "Some(datarep::extent)".into(),
                _ => format!("Some(grequest::{})", name.trim_end_matches("_fn")),
            }
        }
        "state" | "int_state" => {
            let procedures =
                Vec::from_iter(binding.callbacks().map(|it| it.name.as_str())).join(", ");
            match function {
                "MPI_Grequest_start" => format!("grequest::state([{procedures}], {it})"),
                _ => format!("Closure::intern([{procedures}], read::<{integer}>({it}) as isize)"),
            }
        }

        _ if parameter.is_pointer() => format!("{it}.cast()"),
        _ => format!("read({it})"),
    }
}

fn takes_part_in_completion(function: &str) -> bool {
    ["MPI_Wait", "MPI_Test", "MPI_Start", "MPI_Request_"].iter().any(|it| function.starts_with(it))
}
