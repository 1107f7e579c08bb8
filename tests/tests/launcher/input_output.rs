use std::fs;
use std::io::Write;

use muster_tests::{NOTHING, mpi, mpiexec, program, shell};

use crate::directory;

const BOTH: &str = "echo out $PMI_RANK; echo err $PMI_RANK >&2";

#[test]
fn a_hundred_megabytes_reach_a_slow_rank_0_and_nobody_else() {
    let files = directory(&[]);
    let sum =
        shell("seq 12345678 | head -c 100000000 | tee input | cksum").current_dir(&files).run();
    let expected = [format!("0 {}", sum.succeeded().stdout.trim()), "1 4294967295 0".to_owned()];
    for feed in ["\"$@\" <input", "cat input | \"$@\""] {
        let job =
            shell(feed).args(["mpiexec", "-n", "2"]).script("sleep 0.3; echo $PMI_RANK $(cksum)");
        job.current_dir(&files).run().succeeded().printed(&expected);
    }
}

#[test]
fn input_can_go_to_another_rank_or_none() {
    shell("echo text | mpiexec -n 3 -l --stdin 2 cat").run().succeeded().printed(["[2] text"]);
    shell("echo text | mpiexec -n 3 --stdin none cat").run().succeeded().printed(NOTHING);
}

#[test]
fn lines_of_eight_ranks_are_whole_present_and_in_order() {
    for buffering in ["lines", "blocks"] {
        let outcome = mpi(8, "chatter").arg(buffering).run();
        let mut next = [0; 8];
        for line in outcome.succeeded().stdout.lines() {
            let rank: usize = line.get(5..6).and_then(|digit| digit.parse().ok()).expect(line);
            assert_eq!(line, format!("rank {rank} line {} of a rather long report", next[rank]));
            next[rank] += 1;
        }
        assert_eq!(next, [10_000; 8]);
    }
}

#[test]
fn one_ranks_bytes_pass_unchanged() {
    let files = directory(&[]);
    let script =
        "head -c 3000000 /dev/urandom >a; head -c 3000000 /dev/zero >>a; mpiexec cat a | cmp - a";
    shell(script).current_dir(&files).run().succeeded();
}

#[test]
fn a_prompt_shows_while_its_rank_waits_for_the_answer() {
    let (input, mut keyboard) = std::io::pipe().unwrap();
    let mut running =
        mpiexec("-l").script("printf 'Name? '; read name; echo $name").stdin(input).start();
    running.wait_for("[0] Name? ", 1);
    writeln!(keyboard, "Ada").unwrap();
    running.finish().succeeded().printed(["[0] Name? Ada"]);
}

#[test]
fn an_unanswered_prompt_does_not_silence_the_other_ranks() {
    let files = directory(&[]);
    let job = mpiexec("-l").script("printf 'Name? '; exec sleep 1000").arg(":");
    let job = job.script("until [ -e go ]; do sleep 0.01; done; echo progress");
    let mut running = job.current_dir(&files).start();
    running.wait_for("Name? ", 1);
    fs::write(files.path().join("go"), "").unwrap();
    assert_eq!(running.wait_for("progress\n", 1), "[0] Name? \n[1] progress\n");
}

#[test]
fn a_closed_pipe_or_a_full_disk_ends_the_job() {
    let outcome = shell("(mpiexec -n 4 yes; echo $? >&2) | head -1").run();
    outcome.printed(["y"]).said(&["141"]);
    let full = shell("mpiexec -n 2 echo text >/dev/full").run();
    full.exited_with(1).said(&["cannot write to standard output: No space left"]);
}

#[test]
fn the_verdict_comes_last_on_a_line_of_its_own() {
    let outcome = shell("mpiexec $1 exit 3 2>&1").arg(program("ending")).run();
    assert!(
        outcome.exited_with(3).stdout.starts_with("a whole line\nlast words\nmpiexec: rank 0"),
        "{outcome}"
    );
}

#[test]
fn lines_can_be_labelled() {
    for (flag, out, err) in [
        ("-l", "[1] out 1", "[1] err 1"),
        ("-prepend-rank", "[1] out 1", "[1] err 1"),
        ("-prepend-pattern %r%%", "1%out 1", "1%err 1"),
        ("--tag-output", "[1,1]<stdout>: out 1", "[1,1]<stderr>: err 1"),
    ] {
        mpiexec(flag)
            .args(["true", ":"])
            .script(BOTH)
            .run()
            .succeeded()
            .printed([out])
            .said(&[err]);
    }
    let stamped = mpiexec("--timestamp-output echo text").run();
    let shape = stamped.succeeded().stdout.replace(|c: char| c.is_ascii_digit(), "9");
    assert_eq!(shape, "[9999-99-99T99:99:99.999Z] text\n");
}

#[test]
fn streams_can_be_merged_or_sent_to_files() {
    let merged = mpiexec("--merge-stderr-to-stdout").script(BOTH).run();
    assert_eq!(merged.succeeded().silently().stdout, "out 0\nerr 0\n");

    let files = directory(&[("out.1", "stale text that is longer")]);
    let read = |name| fs::read_to_string(files.path().join(name)).unwrap();
    let job = mpiexec("-n 2 -outfile-pattern out.%r -errfile-pattern errors").script(BOTH);
    job.current_dir(&files).run().succeeded().silently().printed(NOTHING);
    assert_eq!([read("out.0"), read("out.1")], ["out 0\n", "out 1\n"]);
    assert!(["err 0\nerr 1\n", "err 1\nerr 0\n"].contains(&read("errors").as_str()));

    let job = mpiexec("-n 2 --output-filename logs").script(BOTH);
    job.current_dir(&files).run().succeeded().printed(["out 0", "out 1"]);
    assert_eq!(
        [read("logs/1/rank.0/stdout"), read("logs/1/rank.1/stderr")],
        ["out 0\n", "err 1\n"]
    );
}
