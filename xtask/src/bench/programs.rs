//! Other people's benchmarks and applications, under the MPIs that have MPICH's ABI.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Samples;
use super::mpi::Mpi;
use super::report::geometric_mean;
use super::rows::Row;
use crate::conformance::{imb, input, lammps, petsc, python_with_mpi4py};
use crate::workspace::output_of;

const IMB_BENCHMARKS: &str = "PingPong PingPing Sendrecv Exchange Barrier Bcast Reduce Allreduce \
    Reduce_scatter Gather Scatter Allgather Alltoall";
/// Microseconds, each with what follows the program's title in its row.
type Figures = Vec<(String, f64)>;

struct Program {
    title: String,
    ranks: usize,
    command: Vec<OsString>,
    read: fn(&str) -> Option<Figures>,
}

fn programs() -> Result<Vec<Program>> {
    let program = |title: &str, ranks, path: PathBuf, arguments: Vec<OsString>, read| Program {
        title: title.into(),
        ranks,
        command: [vec![path.into()], arguments].concat(),
        read,
    };
    let words = |text: &str| Vec::from_iter(text.split_whitespace().map(OsString::from));
    let flags = words(&format!("-iter 1000,10 {IMB_BENCHMARKS}"));
    let mut all = vec![program("IMB", 2, imb::bin()?.join("IMB-MPI1"), flags, read_imb as _)];
    for (title, flag) in [("mpi4py ping-pong", ""), ("mpi4py pickled ping-pong", "--pickle")] {
        let flags = words(&format!("-m mpi4py.bench pingpong -n 4194304 -l 2000 {flag}"));
        all.push(program(title, 2, python_with_mpi4py()?, flags, read_mpi4py));
    }
    for ranks in [2, 8] {
        let (title, script) = (format!("LAMMPS, {ranks} ranks"), input("salt.lammps"));
        let flags = [words("-log none -in"), vec![script.into()]].concat();
        all.push(program(&title, ranks, lammps::lmp()?, flags, read_lammps));
        let (title, script) = (format!("PETSc, {ranks} ranks"), vec![input("laplace.py").into()]);
        all.push(program(&title, ranks, petsc::python()?, script, read_petsc));
    }
    Ok(all)
}

pub fn measure(mpis: &[&Mpi], rounds: usize) -> Result<(Vec<Row>, Vec<Samples>)> {
    let (mut rows, mut samples) = (Vec::<Row>::new(), Vec::<Samples>::new());
    for program in programs()? {
        let first = rows.len();
        for round in 0..rounds {
            eprint!(".");
            let mut takers =
                Vec::from_iter((0..mpis.len()).filter(|&it| program.suits(mpis[it], round)));
            fastrand::shuffle(&mut takers);
            for taker in takers {
                for (index, (name, time)) in program.run(mpis[taker])?.into_iter().enumerate() {
                    if first + index == rows.len() {
                        rows.push(Row::named(format!("{}{name}", program.title)));
                        samples.push(vec![Vec::new(); mpis.len()]);
                    }
                    samples[first + index][taker].push(time);
                }
            }
        }
    }
    Ok((rows, samples))
}

impl Program {
    fn suits(&self, mpi: &Mpi, round: usize) -> bool {
        match mpi.name {
            // It never yields, and needs minutes with more ranks than CPUs.
            "MPICH" => self.ranks == 2 || round == 0,
            // conda-forge's PETSc needs extensions of MPICH's.
            "Intel" => !self.title.starts_with("PETSc"),
            _ => true,
        }
    }

    fn run(&self, mpi: &Mpi) -> Result<Figures> {
        let mut job = mpi.launch_preloaded(self.ranks);
        job.args(&self.command).env("PETSC_OPTIONS", "-log_view").env("OMP_NUM_THREADS", "1");
        let (output, ranks) = (output_of(&mut job)?, self.ranks);
        // A library that does not fit the launcher makes jobs of one. mpi4py refuses those itself.
        let sizes = [format!("= {ranks} "), format!(" {ranks} proc"), "Samples".into()];
        ensure!(sizes.iter().any(|it| output.contains(it)), "{job:?} was not one job:\n{output}");
        (self.read)(&output).with_context(|| format!("{job:?} gave no times:\n{output}"))
    }
}

/// For each benchmark, the mean over the sizes but 0 of the slowest rank's time.
fn read_imb(report: &str) -> Option<Figures> {
    let benchmark = |part: &str| {
        let mut lines = part.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let name = *lines.next()?.first()?;
        let head = lines.find(|words| words.contains(&"#repetitions"))?;
        let column = head.iter().position(|&it| matches!(it, "t[usec]" | "t_max[usec]"))?;
        let sizes = lines.take_while(|words| !words.is_empty()).filter(|words| words[0] != "0");
        let times = sizes.map(|words| words.get(column)?.parse().ok());
        Some((format!(" {name}"), geometric_mean(&times.collect::<Option<Vec<_>>>()?)?))
    };
    report.split("# Benchmarking ").skip(1).map(benchmark).collect()
}

fn read_mpi4py(report: &str) -> Option<Figures> {
    let sizes = report.lines().filter(|line| !line.starts_with('#'));
    let times = sizes.map(|line| line.split_whitespace().nth(3)?.parse().ok());
    Some(vec![(String::new(), 1e6 * geometric_mean(&times.collect::<Option<Vec<_>>>()?)?)])
}

/// The seconds in this word of the line that begins so.
fn seconds_in(report: &str, start: &str, word: usize) -> Option<Figures> {
    let line = report.lines().find(|line| line.starts_with(start))?;
    Some(vec![(String::new(), 1e6 * line.split_whitespace().nth(word)?.parse::<f64>().ok()?)])
}

fn read_lammps(report: &str) -> Option<Figures> {
    seconds_in(report, "Loop time of", 3)
}

fn read_petsc(report: &str) -> Option<Figures> {
    seconds_in(report, "Time (sec):", 2)
}

#[cfg(test)]
mod tests {
    #[test]
    fn imb_gives_the_mean_of_its_slowest_rank() {
        let report = "# Benchmarking Bcast \n#---\n #bytes #repetitions t_min[usec] t_max[usec]\n\
            0 9 0.0 0.0\n 4 9 1.0 2.0\n 8 9 1.0 8.0\n\n\
            # Benchmarking Barrier \n #repetitions t_min[usec] t_max[usec]\n 9 0.1 1.0\n\n# All";
        let figures = super::read_imb(report).unwrap();
        let text = figures.iter().map(|(name, time)| format!("{name} {time:.2}"));
        assert_eq!(String::from_iter(text), " Bcast 4.00 Barrier 1.00");
        assert!(super::read_imb(&report.replace("8.0", "time-out.")).is_none());
    }
}
