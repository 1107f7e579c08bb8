use std::fs;

use muster_tests::{Cluster, program};

#[test]
fn input_reaches_a_slow_remote_rank_whole() {
    let cluster = Cluster::with_sshd(3);
    let script = "head -c 100000000 /dev/urandom >input; cksum <input; cksum </dev/null
        cat input | mpiexec -H h1,h2 sh -c 'sleep 1; cat /dev/stdin | cksum'";
    let outcome = cluster.shell(0, script).run();
    let expected = Vec::from_iter(outcome.succeeded().silently().stdout.lines().take(2));
    outcome.printed(expected.repeat(2));
    let script = "yes | mpiexec -H h1,h2 --stdin 1 -l head -1";
    cluster.shell(0, script).run().succeeded().silently().printed(["[1] y"]);
    cluster.assert_nothing_is_left();
}

#[test]
fn a_stalled_reader_loses_no_host_and_no_line() {
    let cluster = Cluster::with_sshd(3);
    let script = "mpiexec -H h0,h1,h2 -n 8 -l $1 blocks | (sleep 5; cat)";
    let job = cluster.shell(0, script).arg(program("chatter")).env("MUSTER_FAILURE_TIME", "4s");
    let line = |n| format!("[{0}] rank {0} line {1} of a rather long report", n % 8, n / 8);
    job.run().succeeded().silently().printed((0..80_000).map(line));
}

#[test]
fn a_reader_holds_ranks_back_and_ends_the_job_when_it_goes() {
    let cluster = Cluster::with_sshd(3);
    let flood = "head -c 200000000 /dev/zero; touch flooded";
    let script =
        "(mpiexec -H h1,h2 sh -c \"$1\"; echo $? >status) | sleep 3; cat status; ls flooded";
    cluster.shell(0, script).arg(flood).run().printed(["141"]).said(&["flooded", "No such file"]);
    cluster.assert_nothing_is_left();
}

#[test]
fn prompts_show_and_files_are_written_where_mpiexec_runs() {
    let cluster = Cluster::with_sshd(3);
    let script = "printf 'name? '; until test -e go; do sleep 0.1; done";
    let mut running = cluster.mpiexec("-H h1").script(script).start();
    running.wait_for("name? ", 1);
    fs::write(cluster.files().join("go"), "").unwrap();
    assert_eq!(running.finish().succeeded().stdout, "name? ");

    let flags = "-H h1,h2 -errfile-pattern /run/%h.%r --output-filename /run/out --tag-output";
    let outcome = cluster.mpiexec(flags).script("echo out; hostname >&2").run();
    outcome.succeeded().silently().printed(["[1,0]<stdout>: out", "[1,1]<stdout>: out"]);
    let files = cluster.shell(0, "cd /run; cat h1.0 h2.1 out/1/rank.1/stderr").run();
    files.succeeded().printed(["[1,0]<stderr>: h1", "[1,1]<stderr>: h2", "h2"]);
}
