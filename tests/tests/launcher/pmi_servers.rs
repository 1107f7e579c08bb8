//! PMI servers that misbehave, or have tight limits.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use muster_tests::{Job, NOTHING, Running, program, shell};

/// Starts rank 0 of 2, and gives the server's end of its connection.
fn start(change: impl FnOnce(Job) -> Job) -> (Running, UnixStream) {
    let (server, client) = UnixStream::pair().unwrap();
    server.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let job = shell("PMI_FD=5 PMI_RANK=0 PMI_SIZE=2 exec $1 5<&0 </dev/null").arg(program("hello"));
    (change(job).stdin(OwnedFd::from(client)).limit(Duration::from_secs(30)).start(), server)
}

#[test]
fn a_bad_answer_is_an_error_that_says_what_came() {
    let second = "cmd=response_to_init rc=0 pmi_version=2\n";
    for (is_second, answer, complaint) in [
        (false, String::new(), "closed the connection"),
        (false, "cmd=response_to_in".into(), "closed the connection"),
        (false, "HTTP/1.1 400\n".into(), "\"HTTP/1.1 400\", which is not PMI"),
        (false, "x".repeat(5000), "more than 4096 bytes"),
        (false, "cmd=maxes\n".into(), "sent \"maxes\" for `response_to_init`"),
        (false, "cmd=response_to_init rc=1 msg=busy\n".into(), "the error \"busy\""),
        (false, second.into(), "speaks PMI-2, not PMI-1"),
        (true, format!("{second}999999"), "more than 4096 bytes"),
        (true, format!("{second}five  cmd=a"), "not PMI"),
        (true, format!("{second}29    cmd=fullinit-response;rank=x;"), "without a valid `rank`"),
    ] {
        let (running, mut server) =
            start(|job| if is_second { job.env("PMI_JOBID", "1.0") } else { job });
        server.write_all(answer.as_bytes()).unwrap();
        server.shutdown(std::net::Shutdown::Write).unwrap();
        let outcome = running.finish();
        assert!(!outcome.said(&["PMI_FD=5", complaint]).printed(NOTHING).status.success());
    }
}

#[test]
fn a_silent_server_is_not_awaited_for_ever() {
    let (running, _server) = start(|job| job.env("MUSTER_JOIN_TIME", "200ms"));
    running.finish().exited_with(1).said(&["does not answer", "MUSTER_JOIN_TIME"]);
}

#[test]
fn values_keep_to_the_servers_limits_and_a_failure_aborts_the_job() {
    let (running, server) = start(|job| job);
    let (mut values, mut barriers) = (HashMap::new(), 0);
    for line in BufReader::new((&server).take(1 << 20)).lines().map(Result::unwrap) {
        let request: HashMap<_, _> = line.split(' ').filter_map(|it| it.split_once('=')).collect();
        let answer = match request["cmd"] {
            "init" => "response_to_init pmi_version=1".to_owned(),
            "get_maxes" => "maxes keylen_max=16 vallen_max=16".to_owned(),
            "get_my_kvsname" => "my_kvsname kvsname=job".to_owned(),
            "get_appnum" => "appnum appnum=-1".to_owned(),
            "get_universe_size" => "universe_size size=-1".to_owned(),
            "put" => {
                assert!(request["key"].len() < 16 && request["value"].len() < 16, "{line}");
                values.insert(request["key"].to_owned(), request["value"].to_owned());
                "put_result rc=0".to_owned()
            }
            "get" => format!("get_result rc=0 value={}", values.remove(request["key"]).unwrap()),
            "barrier_in" => {
                barriers += 1;
                format!("barrier_out rc={} msg=tired", barriers - 1)
            }
            _ => {
                assert_eq!(line, "cmd=abort exitcode=1");
                break;
            }
        };
        (&server).write_all(format!("cmd={answer}\n").as_bytes()).unwrap();
    }
    drop(server);
    running.finish().exited_with(1).said(&["rank 0 on ", "MPI_Init failed", "\"tired\""]);
    // A rank's public key is read only where cards are exchanged.
    let unread = BTreeSet::from_iter(values.keys().filter_map(|key| key.split('-').next()));
    assert_eq!((unread, barriers), (["key"].into(), 2));
}
