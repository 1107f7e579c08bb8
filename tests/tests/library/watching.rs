//! `muster status`, and what `--timeout`, `--trace` and `--profile` show.

use std::collections::BTreeMap;
use std::time::Duration;

use muster_tests::{Job, eventually, mpiexec, program, tool};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{alone, shared};

const NAME: &str = "a \"b\"\\\n</script>\u{e9}";
const PATIENCE: Duration = Duration::from_secs(60);

fn watched(flags: &str, name: &str) -> Job {
    mpiexec(flags).arg(program("library/watched")).args([name, NAME])
}

fn status(words: &str) -> Job {
    Job::new(tool("muster")).arg("status").args(words.split_whitespace())
}

fn jobs(words: &str) -> Value {
    let outcome = status(&format!("--json {words}")).run();
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["jobs"].take()
}

/// It would disturb the jobs of other tests.
#[test]
fn status_lists_every_job() {
    alone(|| {
        let mut both = [(); 2].map(|()| watched("-n 2", "one_computes").start());
        both.iter_mut().for_each(|running| _ = running.wait_for("ready", 2));
        let all = jobs("");
        for pid in both.iter().map(|running| running.pid().as_raw_pid()) {
            assert!(all.as_array().unwrap().iter().any(|job| job["pid"] == pid), "{all:#}");
        }
    });
}

#[test]
fn status_leaves_no_debug_information_in_memory() {
    // glibc counts the freed blocks in a thread's cache as in use.
    let job = watched("-n 1", "a_status_leaves_no_memory_behind");
    let mut running = shared(|| job.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0").start());
    running.wait_for("ready", 1);
    let (pid, mut rank) = (running.pid().as_raw_pid().to_string(), Value::Null);
    let has_come = eventually(PATIENCE, || {
        rank = jobs(&pid)[0]["ranks"][0].take();
        rank["threads"][0]["stack"][0]["function"] == "wait_for_the_first_thread"
    });
    assert!(has_come, "{rank:#}");
    running.signal(Signal::USR1);
    running.finish().succeeded().printed(["ready", "passed"]);
}

#[test]
fn status_shows_what_each_rank_does_to_its_owner_alone() {
    let mut running = shared(|| watched("-n 4", "one_computes").start());
    running.wait_for("ready", 4);
    let (pid, mut ranks) = (running.pid().as_raw_pid(), Value::Null);
    let mut until = |states: [&str; 4]| {
        let has_come = eventually(PATIENCE, || {
            let job = &jobs(&pid.to_string())[0];
            assert_eq!(job["commands"][0][2], NAME);
            ranks = job["ranks"].clone();
            (0..4).all(|rank| ranks[rank]["state"] == states[rank])
                && ranks[0]["seconds"].as_f64() > Some(0.2)
        });
        assert!(has_come, "{ranks:#}");
        ranks.clone()
    };
    let ranks = until(["computing", "waiting", "waiting", "waiting"]);
    assert_eq!(
        [&ranks[0]["call"], &ranks[0]["unexpected_messages"]],
        [&json!("MPI_Barrier"), &json!(2)]
    );
    assert_eq!([&ranks[3]["call"], &ranks[3]["posted_receives"]], [&json!("MPI_Recv"), &json!(1)]);
    let thread = &ranks[3]["threads"][0];
    assert_eq!(thread["stack"][0]["function"], "one_computes");
    assert_eq!(
        thread["waits"],
        json!([{"kind": "receive", "object": "communicator", "name": NAME, "peer": 0, "world_peer": 0, "tag": 5}])
    );

    let mut refreshing = status(&format!("--watch {pid}")).start();
    let text = refreshing.wait_for("outside MPI since MPI_Barrier", 2);
    assert!(text.starts_with(&format!("job {pid}: ranks 0-3 on ")), "{text}");
    assert!(
        text.lines().any(|it| it.starts_with("  1-3 ") && it.contains("MPI_Recv waits")),
        "{text}"
    );

    let sockets = std::fs::read_to_string("/proc/net/unix").unwrap();
    let own = format!("muster-status.{}.{pid}.", rustix::process::geteuid().as_raw());
    let socket = sockets.split(['@', '\n']).find(|name| name.starts_with(&own)).unwrap();
    let call = "import os, socket, sys; os.setuid(int(sys.argv[2])); s = socket.socket(socket.AF_UNIX); \
                s.connect('\\0' + sys.argv[1]); print(len(s.recv(1)))";
    for (user, bytes) in [("0", "1"), ("65534", "0")] {
        Job::new("python3").args(["-c", call, socket, user]).run().succeeded().printed([bytes]);
    }

    let stopped = Pid::from_raw(ranks[2]["pid"].as_i64().unwrap() as i32).unwrap();
    kill_process(stopped, Signal::STOP).unwrap();
    until(["computing", "waiting", "silent", "waiting"]);
    running.signal(Signal::KILL);
    refreshing.finish().succeeded();
    status(&pid.to_string()).run().exited_with(1).said(&["no mpiexec of yours", &pid.to_string()]);
}

#[test]
fn a_time_limit_shows_the_status_first() {
    shared(|| watched("-n 3 --timeout 2", "one_computes").run()).exited_with(110).mentioned(&[
        "outside MPI since MPI_Barrier",
        r#"MPI_Recv waits for a message from rank 0 with tag 5 on communicator "a \"b\"\\\n</script>"#,
        "mpiexec: the job reached its time limit of 2 s\n",
    ]);
}

/// Checks that calls nest and that each arrow leads from a send to its receive. Gives the events.
fn read_trace(path: &std::path::Path, arrows: usize) -> Vec<Value> {
    let mut trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let Value::Array(events) = trace["traceEvents"].take() else { panic!("there are no events") };
    let (mut depths, mut ends) = (BTreeMap::<_, u32>::new(), BTreeMap::<_, Vec<_>>::new());
    for (before, event) in events.iter().zip(&events[1..]) {
        let depth = depths.entry(event["tid"].as_u64()).or_default();
        match event["ph"].as_str().unwrap() {
            "B" => *depth += 1,
            "E" => *depth = depth.checked_sub(1).unwrap(),
            "s" | "f" => ends.entry(event["id"].as_str()).or_default().push(before),
            _ => {}
        }
    }
    assert!(depths.values().all(|&depth| depth == 0));
    assert_eq!(ends.len(), arrows);
    for mut pair in ends.into_values() {
        pair.sort_by_key(|end| end["name"].as_str());
        let [receive, send] = pair[..] else { panic!("an arrow has the ends {pair:?}") };
        assert_eq!(
            [&send["args"]["peer"], &receive["args"]["peer"]],
            [&receive["pid"], &send["pid"]]
        );
        assert_eq!(
            [&send["args"]["tag"], &send["args"]["on"]],
            [&receive["args"]["tag"], &json!(NAME)]
        );
    }
    events
}

#[test]
fn a_trace_has_every_call_and_message_also_after_a_kill() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("trace.json");
    for (crashes, hosts) in [(false, ""), (true, ""), (true, "-launcher fork -hosts a,b -iface lo")]
    {
        let job = watched(&format!("-n 3 {hosts} --trace {}", path.display()), "ring");
        let job = if crashes { job.env("CRASH", "") } else { job };
        shared(|| job.env("ROUNDS", "1000").run()).exited_with(if crashes { 137 } else { 0 });
        let events = read_trace(&path, 3000);
        let calls = |name: &str| events.iter().filter(|event| event["name"] == name).count();
        assert_eq!([calls("MPI_Send"), calls("MPI_Finalize")], [3000, if crashes { 0 } else { 3 }]);
        assert!(events.iter().any(|it| it["name"] == "MPI_Recv" && it["args"]["on"] == NAME));
    }
}

#[test]
fn a_trace_that_cannot_be_written_is_an_error() {
    let run = |path, rounds| {
        shared(|| watched(&format!("-n 2 --trace {path}"), "ring").env("ROUNDS", rounds).run())
    };
    run("/nowhere/trace", "1")
        .exited_with(1)
        .printed([""; 0])
        .said(&["the trace to /nowhere/trace"]);
    for rounds in ["1", "1000000"] {
        run("/dev/full", rounds).exited_with(1).said(&["the trace to /dev/full", "No space left"]);
    }
}

#[test]
fn a_profile_names_the_calls_and_who_was_waited_for() {
    let outcome = shared(|| watched("-n 2 --profile", "ring").env("ROUNDS", "10").run());
    outcome.succeeded().mentioned(&[
        "profile of ranks 0-1",
        "rank 1 waited ",
        " s in all for rank 0",
    ]);
    let row = outcome.stderr.lines().find(|line| line.contains("MPI_Recv")).unwrap();
    let cells = Vec::from_iter(row.split_whitespace());
    assert_eq!([cells[2], cells[6], cells[8]], ["20", "(0)", "(1)"], "{outcome}");
}
