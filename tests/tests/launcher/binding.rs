use muster_tests::{mpiexec, program};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const SHOW: &str = "echo $PMI_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)";

fn allowed() -> Vec<usize> {
    let mask = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect()
}

#[test]
fn ranks_keep_the_whole_mask_unless_asked() {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let ours =
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    for flags in ["", "-bind-to none", "--map-by core --bind-to none", "--map-by node"] {
        mpiexec(flags)
            .args(["-n", "2"])
            .script(SHOW)
            .run()
            .succeeded()
            .printed([0, 1].map(|r| format!("{r} {ours}")));
    }
}

#[test]
fn bound_ranks_get_one_cpu_after_another() {
    let cpus = allowed();
    let expected = [0, 1, 2].map(|rank| format!("{rank} {}", cpus[rank % cpus.len()]));
    for flags in
        ["-bind-to hwthread", "--map-by hwthread", "--use-hwthread-cpus --map-by node:PE=1"]
    {
        mpiexec(flags)
            .args(["-n", "3"])
            .script(SHOW)
            .run()
            .succeeded()
            .silently()
            .printed(&expected);
    }
    let last = cpus[cpus.len() - 1];
    for flags in [format!("--cpu-set {last}"), format!("-bind-to user:{last}")] {
        let outcome = mpiexec(&flags).arg("--report-bindings").script(SHOW).run();
        outcome
            .succeeded()
            .printed([format!("0 {last}")])
            .said(&["rank 0", &format!("is bound to CPUs {last}")]);
    }
}

#[test]
fn no_flag_leaves_the_inherited_mask() {
    let cpu = allowed().pop().unwrap();
    // Built before this thread is narrowed to one CPU.
    let hello = program("hello");
    let mut mask = CpuSet::new();
    mask.set(cpu);
    sched_setaffinity(None, &mask).unwrap();
    for flags in ["", "-bind-to core", "-bind-to socket", "-map-by numa", "--map-by node:PE=2"] {
        mpiexec(flags)
            .args(["-n", "2"])
            .script(SHOW)
            .run()
            .succeeded()
            .printed([0, 1].map(|r| format!("{r} {cpu}")));
    }
    mpiexec("-n 1").arg(hello).arg("universe").run().succeeded().printed(["1"]);
    let outside = mpiexec(&format!("--cpu-set {} true", cpu ^ 1)).run();
    outside.exited_with(2).said(&["--cpu-set", &format!("CPUs among {cpu}")]);
    mpiexec("-bind-to gpu true").run().exited_with(2).said(&["-bind-to \"gpu\""]);
}
