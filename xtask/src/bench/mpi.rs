//! The four MPIs, each with the benchmark built by its own compiler wrapper, and variants of Muster.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::rows::{Row, Setup};
use crate::install::stage;
use crate::venv::{intel_mpi, mpich, open_mpi};
use crate::workspace::{cargo, execute, root, target_dir};

/// Muster and its peers, which come before the variants.
pub const RIVALS: usize = 4;
/// Those of `bench/bench.rs`.
const RUST_KERNELS: [&str; 5] = ["pingpong", "mprobe", "stream", "barrier", "allreduce"];

/// Muster, in another way than from C with its defaults.
#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Rust,
    /// With these flags, on the rows of the smallest messages.
    Flags(&'static str, &'static str),
}

const VARIANTS: [Variant; 4] = [
    Variant::Rust,
    Variant::Flags(
        "No watch",
        "-genv MUSTER_DEADLOCK_TIME 0 -genv MUSTER_CHECK_COLLECTIVES off -genv MUSTER_BACKGROUND_DELAY 0",
    ),
    Variant::Flags("Profile", "--profile"),
    Variant::Flags("Trace", "--trace /dev/null"),
];

#[derive(Clone)]
pub struct Mpi {
    /// As it stands in the library's version string.
    pub name: &'static str,
    prefix: PathBuf,
    program: PathBuf,
    variant: Option<Variant>,
}

impl Mpi {
    /// Muster first.
    pub fn build_all() -> Result<Vec<Self>> {
        let muster = Self::build("Muster", stage()?)?;
        execute(cargo().args(["build", "--release", "--package=muster-mpi", "--example=bench"]))?;
        let in_rust = target_dir()?.join("release/examples/bench");
        let variants = VARIANTS.map(|variant| Self {
            program: if variant == Variant::Rust { &in_rust } else { &muster.program }.clone(),
            variant: Some(variant),
            ..muster.clone()
        });
        let rivals: [Self; RIVALS] = [
            muster,
            Self::build("MPICH", mpich()?)?,
            Self::build("Open MPI", open_mpi()?)?,
            Self::build("Intel", intel_mpi()?)?,
        ];
        Ok(rivals.into_iter().chain(variants).collect())
    }

    pub fn title(&self) -> &'static str {
        match self.variant {
            None => self.name,
            Some(Variant::Rust) => "Rust API",
            Some(Variant::Flags(title, _)) => title,
        }
    }

    /// Its launcher is still at work on what it has recorded when the ranks have answered.
    pub fn lags(&self) -> bool {
        self.title() == "Trace"
    }

    fn build(name: &'static str, prefix: PathBuf) -> Result<Self> {
        let program = target_dir()?.join(format!("bench-{}", name.replace(' ', "").to_lowercase()));
        let mpi = Self { name, prefix, program, variant: None };
        let mut compile = mpi.command("mpicc");
        compile.args(["-O2", "-Wall", "-Wextra", "-Werror"]).arg(root().join("bench/bench.c"));
        compile.args(mpi.takes(Setup::Tolerant).then_some("-DHAS_ULFM"));
        execute(compile.arg("-o").arg(&mpi.program))?;
        Ok(mpi)
    }

    /// Every MPI keeps its defaults, apart from what it needs to run at all.
    fn command(&self, tool: &str) -> Command {
        let mut command = Command::new(self.prefix.join("bin").join(tool));
        command.env("LD_LIBRARY_PATH", self.prefix.join("lib"));
        if self.name == "Intel" {
            command.env("I_MPI_ROOT", &self.prefix).env("I_MPI_FABRICS", "shm");
        }
        command
    }

    pub fn measures(&self, row: &Row, round: usize) -> bool {
        match self.variant {
            // It never yields, and takes many seconds for one such call.
            None if self.name == "MPICH" && row.ranks > 2 && row.bytes > 1 << 20 => round == 0,
            None => self.takes(row.setup),
            Some(Variant::Rust) => RUST_KERNELS.contains(&&*row.kernel),
            Some(Variant::Flags(..)) => {
                matches!(&*row.kernel, "pingpong" | "stream" | "allreduce")
                    && (row.bytes, row.ranks, row.setup) == (8, 2, Setup::Default)
            }
        }
    }

    /// The ULFM calls of MPICH and Intel MPI crash. Over TCP and in spawning the peers are the two open ones.
    fn takes(&self, setup: Setup) -> bool {
        match setup {
            Setup::Default => true,
            Setup::Tolerant => matches!(self.name, "Muster" | "Open MPI"),
            Setup::Tcp | Setup::Spawning => self.name != "Intel",
        }
    }

    pub fn launch(&self, ranks: usize, setup: Setup) -> Command {
        let mut command = self.command("mpiexec");
        if self.name == "Open MPI" {
            command.args(["--allow-run-as-root", "--oversubscribe"]);
        }
        let flags = match (setup, self.name) {
            (Setup::Default | Setup::Spawning, _) => "",
            (Setup::Tolerant, _) => "--with-ft ulfm",
            (Setup::Tcp, "Muster") => "-genv MUSTER_TRANSPORT tcp",
            (Setup::Tcp, "MPICH") => {
                "-genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD ofi \
                 -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo"
            }
            (Setup::Tcp, _) => "--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo",
        };
        command.args(flags.split_whitespace());
        if let Some(Variant::Flags(_, flags)) = self.variant {
            // It would print a profile.
            command.args(flags.split_whitespace()).stderr(Stdio::null());
        }
        command.args(["-n", &ranks.to_string()]).arg(&self.program);
        command
    }

    pub fn has_mpichs_abi(&self) -> bool {
        self.name != "Open MPI"
    }

    /// The start of a command for a program that may name another MPI in its run path.
    pub fn launch_preloaded(&self, ranks: usize) -> Command {
        let mut preload = OsString::from("LD_PRELOAD=");
        preload.push(self.prefix.join("lib/libmpi.so.12"));
        if self.name == "Muster" {
            // MPICH's Fortran library works only with MPICH.
            preload.extend([":".as_ref(), self.prefix.join("lib/libmpifort.so.12").as_os_str()]);
        }
        let mut command = self.command("mpiexec");
        command.args(["-n", &ranks.to_string(), "env"]).arg(preload);
        command.env("MPIEXEC_TIMEOUT", "600").stdin(Stdio::null());
        command
    }

    /// Whether a library's version string is this MPI's. Muster's names MPICH too.
    pub fn wrote(&self, version: &str) -> bool {
        version.contains(self.name) && version.contains("Muster") == (self.name == "Muster")
    }
}
