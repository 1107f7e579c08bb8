//! Starts the daemon's children.

use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use muster_bootstrap::wire::{Invitation, JOB_VARIABLE};
use nix::sys::signal::SigSet;
use rustix::process::{self, Pid, Resource, Rlimit};

use crate::placement::Cpus;
use crate::plan::Plan;
use crate::{Error, environment, processes};

pub struct Spawner<'a> {
    plan: &'a Plan,
    /// The user's limit, which ranks get back: programs that call `select` rely on it.
    descriptor_limit: Rlimit,
}

pub struct Spawned {
    pub pid: Pid,
    pub stdout: PipeReader,
    /// `None` when it is merged into `stdout`.
    pub stderr: Option<PipeReader>,
}

impl<'a> Spawner<'a> {
    /// Raises this process's descriptor limit to fit the job.
    pub fn new(plan: &'a Plan) -> Result<Self, Error> {
        let ranks = plan.ranks.len();
        // Two pipes for output, two sockets, a lifeline and a pidfd.
        let needed = ranks * (6 + usize::from(plan.spec.trace) + plan.files_per_rank);
        let descriptor_limit = processes::allow_open_files(needed, &format!("{ranks} ranks"))?;
        Ok(Self { plan, descriptor_limit })
    }

    /// The rank that reads standard input takes `input`, or else ours.
    pub fn spawn(
        &self,
        local: usize,
        invitation: &Invitation,
        input: &mut Option<PipeReader>,
    ) -> Result<Spawned, Error> {
        let (plan, rank) = (self.plan, &self.plan.ranks[local]);
        let program = &plan.programs[&rank.appnum];
        let mut command = Command::new(&program.executable);
        command.arg0(&program.command[0]).args(&program.command[1..]);
        command.env_clear().envs(&program.environment);
        command.envs(environment::for_rank(
            rank.number as usize,
            plan.size,
            local,
            plan.ranks.len(),
        ));
        command.env(JOB_VARIABLE, invitation.to_string());
        if let Some(directory) = &program.directory {
            command.current_dir(directory);
        }
        if plan.stdin_rank != Some(rank.number) {
            command.stdin(Stdio::null());
        } else if let Some(input) = input.take() {
            command.stdin(input);
        }
        let ([stdout_writer, stderr_writer], stdout, stderr) = self.make_output()?;
        command.stdout(stdout_writer).stderr(stderr_writer);
        let pid = self.start(command, rank.cpus.as_ref());
        let pid =
            pid.map_err(|cause| Error::Program { program: program.command[0].clone(), cause })?;
        Ok(Spawned { pid, stdout, stderr })
    }

    /// Starts a child that dies with us.
    pub fn start(&self, mut command: Command, cpus: Option<&Cpus>) -> io::Result<Pid> {
        let mask = cpus.map(Cpus::mask);
        let (daemon, descriptor_limit) = (process::getpid(), self.descriptor_limit);
        let prepare = move || {
            process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
            if process::getppid() != Some(daemon) {
                return Err(rustix::io::Errno::SRCH.into());
            }
            if let Some(mask) = &mask {
                rustix::thread::sched_setaffinity(None, mask)?;
            }
            process::setrlimit(Resource::Nofile, descriptor_limit)?;
            Ok(SigSet::empty().thread_set_mask()?)
        };
        // SAFETY: `prepare` makes system calls only; it takes no lock and allocates nothing.
        Ok(Pid::from_child(&unsafe { command.pre_exec(prepare) }.spawn()?))
    }

    /// The ends to write standard output and standard error to, and those of [`Spawned`].
    pub fn make_output(&self) -> Result<([PipeWriter; 2], PipeReader, Option<PipeReader>), Error> {
        let make = || {
            let (stdout, stdout_writer) = io::pipe()?;
            let (stderr, stderr_writer) = match self.plan.spec.merge_output {
                true => (None, stdout_writer.try_clone()?),
                false => io::pipe().map(|(reader, writer)| (Some(reader), writer))?,
            };
            io::Result::Ok(([stdout_writer, stderr_writer], stdout, stderr))
        };
        make().map_err(Error::system("make a pipe"))
    }
}
