//! The compiler wrappers: run a compiler with our flags, or tell a build system what they are.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use muster_spec::Abi;

use crate::{modules, mpich_version, print, version_line};

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

/// Compiler flags that stop before linking.
const NOT_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// Returns only if it was asked a question: otherwise the compiler replaces this process.
pub fn run(name: &str, language: Language, prefix: &Path, arguments: Vec<OsString>) -> Result<()> {
    let (mut chosen, mut probe, mut passed) = (None, None, Vec::new());
    let mut abi = if name.ends_with("_abi") { Abi::Standard } else { Abi::Mpich };
    for argument in arguments {
        let flag =
            argument.to_str().and_then(|text| text.strip_prefix("--").or(text.strip_prefix('-')));
        match flag.unwrap_or_default() {
            "mpi-abi" | "mpi_abi" => abi = Abi::Standard,
            flag if ["cc=", "cxx=", "fc=", "f90=", "f77="]
                .iter()
                .any(|it| flag.starts_with(it)) =>
            {
                chosen = flag.split_once('=').map(|(_, compiler)| compiler.to_owned());
            }
            flag if is_probe(flag) => probe = Some(flag.to_owned()),
            _ => passed.push(argument),
        }
    }
    ensure!(
        prefix.join(abi.include_folder()).join("mpi.h").exists(),
        "{} has no mpi.h; use the {name} that `muster install --prefix DIR` writes",
        prefix.display()
    );
    let compiler = compiler(language, chosen)?;
    let (include, lib) = (prefix.join(abi.include_folder()), prefix.join("lib"));
    let (mut includes, mut libdirs, mut libraries) =
        (vec![include], vec![lib.clone()], vec![abi.library()]);
    let mut compile = Vec::new();
    if language == Language::Fortran {
        ensure!(abi == Abi::Mpich, "the Fortran bindings have only the ABI of MPICH");
        let modules = modules::provide(prefix, &compiler)?;
        compile.extend(modules.leniency.map(OsString::from));
        includes.push(modules.directory.clone());
        libdirs.push(modules.directory);
        libraries.splice(..0, [modules::LIBRARY, "mpifort"]);
    }
    compile.extend(includes.iter().map(|directory| joined("-I", directory)));
    let mut link = Vec::from_iter(libdirs.iter().map(|directory| joined("-L", directory)));
    link.extend(run_path(&lib));
    link.extend(libraries.iter().map(|library| format!("-l{library}").into()));
    let may_link = !passed.iter().any(|argument| NOT_LINKING.iter().any(|flag| argument == flag));
    let command = |linking: bool| {
        [&compiler[..], &compile, &passed, if linking { &link } else { &[] }].concat()
    };

    let answer = match probe.as_deref().map(|probe| probe.replace('_', "-")).as_deref() {
        Some("show" | "showme") => command(may_link),
        Some("compile-info") => command(false),
        Some("link-info") => command(true),
        Some("showme:compile" | "show-compile-info") => compile,
        Some("showme:link" | "show-link-info") => link,
        Some("showme:command") => compiler,
        Some("showme:incdirs") => includes.into_iter().map(Into::into).collect(),
        Some("showme:libdirs") => libdirs.into_iter().map(Into::into).collect(),
        Some("showme:libs") => libraries.into_iter().map(Into::into).collect(),
        Some("showme:version") => return print(format!("{name}: {}\n", version_line()).as_bytes()),
        Some(unknown) => bail!("unknown flag -{unknown}"),
        None => {
            if passed == ["-v"] {
                print(
                    format!("{name} for MPICH version {} ({})\n", mpich_version(), version_line())
                        .as_bytes(),
                )?;
            }
            // With no input, as in `mpicc -v`, our library alone would make the compiler link.
            let command = command(may_link && passed.iter().any(|argument| is_input(argument)));
            let error = Command::new(&command[0]).args(&command[1..]).exec();
            return Err(error)
                .with_context(|| format!("cannot run the compiler {}", command[0].display()));
        }
    };
    let mut line =
        answer.iter().map(|word| quoted(word.as_bytes())).collect::<Vec<_>>().join(&b' ');
    line.push(b'\n');
    print(&line)
}

fn is_probe(flag: &str) -> bool {
    let flag = flag.replace('_', "-");
    flag.starts_with("showme")
        || ["show", "compile-info", "link-info", "show-compile-info", "show-link-info"]
            .contains(&flag.as_str())
}

fn is_input(argument: &OsStr) -> bool {
    let bytes = argument.as_bytes();
    bytes == b"-"
        || !bytes.starts_with(b"-")
        || bytes.starts_with(b"-l")
        || bytes.starts_with(b"-Wl,")
}

/// It may be several words, as in `ccache gcc`. `CC` is not read: builds set it to the wrapper.
fn compiler(language: Language, chosen: Option<String>) -> Result<Vec<OsString>> {
    let (variables, default) = match language {
        Language::C => (["MPICH_CC", "OMPI_CC"], "cc"),
        Language::Cxx => (["MPICH_CXX", "OMPI_CXX"], "c++"),
        Language::Fortran => (["MPICH_FC", "OMPI_FC"], "gfortran"),
    };
    let from_environment = variables.iter().filter_map(|name| std::env::var(name).ok());
    let text = chosen.into_iter().chain(from_environment).find(|text| !text.trim().is_empty());
    let text = text.as_deref().unwrap_or(default);
    let words = shlex::split(text).filter(|words| !words.is_empty());
    Ok(words
        .with_context(|| format!("{text:?} is not a command"))?
        .into_iter()
        .map(OsString::from)
        .collect())
}

fn run_path(lib: &Path) -> Vec<OsString> {
    let mut flags = Vec::new();
    if lib.as_os_str().as_bytes().contains(&b',') {
        // `-Wl,` would split the path.
        flags.extend(["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), lib.into()]);
    } else {
        flags.push(joined("-Wl,-rpath,", lib));
    }
    // RUNPATH yields to LD_LIBRARY_PATH, so a program follows the mpiexec that starts it.
    flags.push("-Wl,--enable-new-dtags".into());
    flags
}

fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

/// Quotes for a shell in the one way that CMake reads too: double quotes, after the option.
fn quoted(word: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.to_vec();
    }
    let option =
        ["-I", "-L", "-Wl,"].into_iter().find(|option| word.starts_with(option.as_bytes()));
    let (option, rest) = word.split_at(option.map_or(0, str::len));
    let mut quoted = [option, b"\""].concat();
    for byte in rest {
        if b"\"$\\`".contains(byte) {
            quoted.push(b'\\');
        }
        quoted.push(*byte);
    }
    quoted.push(b'"');
    quoted
}
