//! A Rust program across hosts, which have nothing of Muster's but that program.

use muster_tests::{Cluster, rust_example};

#[test]
fn it_joins_srun_and_starts_its_own_ranks_in_an_allocation() {
    let (cluster, program) = (Cluster::with_slurm(2, 2), rust_example("write_file"));
    for kind in ["pmi2", "pmix"] {
        let outcome =
            cluster.srun(&format!("--mpi={kind} -N 2 -n 3")).arg(&program).arg(kind).run();
        outcome.succeeded().silently().printed([format!("3 ranks wrote {kind}")]);
    }
    // srun starts the program as each host's daemon.
    let script = "printf '#!/bin/sh\\necho \"$@\" >started; exec %s \"$@\"' $(command -v srun) >srun \
        && chmod +x srun && PATH=$PWD:$PATH \"$1\" own && cmp own pmi2 && cmp own pmix \
        && grep -c 'write_file --muster-slurm-daemon' started";
    let outcome = cluster.salloc("-N 2 -n 4").script(script).arg(&program).run();
    outcome.succeeded().silently().printed(["4 ranks wrote own", "1"]);
    cluster.assert_nothing_is_left();
}
