//! `muster status`.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_launcher::status::{self, Status};

const REFRESH: Duration = Duration::from_secs(1);
/// Moves to the top of the terminal, and clears it.
const CLEAR: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    /// Show only the job of the mpiexec with this process id
    pid: Option<u32>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Show it anew every second
    #[arg(short, long)]
    watch: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let clears = args.watch && !args.json && std::io::stdout().is_terminal();
    for round in 0.. {
        let (jobs, failures) = ask(args.pid)?;
        let has_ended = args.pid.filter(|_| jobs.is_empty() && failures.is_empty());
        match has_ended {
            Some(pid) if round == 0 => {
                bail!("no mpiexec of yours on this host has the process id {pid}")
            }
            Some(_) => break,
            None => {}
        }
        let text = match &jobs[..] {
            _ if args.json => {
                let jobs = Vec::from_iter(jobs.iter().map(Status::json));
                format!("{}\n", serde_json::json!({ "jobs": jobs }))
            }
            [] if failures.is_empty() => "no mpiexec of yours runs on this host\n".into(),
            _ => Vec::from_iter(jobs.iter().map(Status::text)).join("\n"),
        };
        match write!(std::io::stdout(), "{}{text}", if clears { CLEAR } else { "" }) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => break,
            result => result.context("cannot write to standard output")?,
        }
        match &failures[..] {
            [] if !args.watch => break,
            _ if !args.watch => bail!("{}", failures.join("; ")),
            _ => failures.iter().for_each(|it| _ = writeln!(std::io::stderr(), "{it}")),
        }
        std::thread::sleep(REFRESH);
    }
    Ok(())
}

/// The jobs that answer, and why the others do not.
fn ask(pid: Option<u32>) -> Result<(Vec<Status>, Vec<String>)> {
    let (mut jobs, mut failures) = (Vec::new(), Vec::new());
    let listings = status::jobs().context("cannot list this host's sockets")?;
    for listing in listings.iter().filter(|it| pid.is_none_or(|pid| pid == it.pid)) {
        match listing.ask() {
            Ok(status) => jobs.extend(status),
            Err(cause) => failures.push(format!("job {}: {cause}", listing.pid)),
        }
    }
    Ok((jobs, failures))
}
