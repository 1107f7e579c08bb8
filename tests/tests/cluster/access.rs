use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use muster_tests::{Cluster, NOTHING};
use muster_transport::net::auth::{Handshake, PREAMBLE, Party};

/// A remote shell that keeps its arguments and its input, and then waits for the file `go`.
const RECORDER: &str = "printf '%s\\n' \"$@\" >arguments; cat >ticket; echo >recorded
    until test -e go; do sleep 0.05; done; exec ssh \"$@\" <ticket";

fn recording_cluster() -> Cluster {
    let cluster = Cluster::with_sshd(2);
    let install = "printf '#!/bin/sh\\n%s\\n' \"$1\" >recorder; chmod +x recorder";
    cluster.shell(0, install).arg(RECORDER).run().succeeded();
    cluster
}

/// A ticket starts with the preamble, a frame's length and the host's number.
fn recorded_secret(cluster: &Cluster) -> [u8; 32] {
    cluster.wait_until(0, "test -e recorded");
    let ticket = fs::read(cluster.files().join("ticket")).unwrap();
    *ticket[PREAMBLE.len() + 4 + 1..].first_chunk().unwrap()
}

#[test]
fn names_and_arguments_never_become_shell_text() {
    let cluster = recording_cluster();
    for host in ["h1;touch${IFS}x", "$(touch${IFS}x)", "-oProxyCommand=x", "`id`@h1", "-F@h1"] {
        let job = cluster.mpiexec("-launcher-exec ./recorder -H").args([host, "echo", "ran"]);
        job.run().exited_with(2).said(&["is not valid"]).printed(NOTHING);
    }
    assert!(!cluster.files().join("arguments").exists());

    let script = "touch go; top=\"$PWD/a b'\\$(touch x);\"; mkdir \"$top\"
        cp -a \"$(dirname \"$(command -v mpiexec)\")\" \"$top\"
        \"$top/bin/mpiexec\" -launcher-exec ./recorder -H root@h1 -wdir \"$top\" -x \"A=$1\" \
        sh -c 'printf \"<%s>\\n\" \"$A\" \"$1\" \"$2\" \"${PWD##*/}\"' sh \"$1\" ''";
    let text = "'\"; touch x; $(touch x) *";
    let outcome = cluster.shell(0, script).arg(text).run();
    let echoed = format!("<{text}>");
    outcome.succeeded().silently().printed([&echoed, &echoed, "<>", "<a b'$(touch x);>"]);
    let arguments = fs::read_to_string(cluster.files().join("arguments")).unwrap();
    let arguments = Vec::from_iter(arguments.lines());
    assert!(
        matches!(arguments[..], ["-l", "root", "h1", last] if last.ends_with(" --muster-daemon"))
    );
}

#[test]
fn the_secret_is_on_no_command_line_and_in_no_environment() {
    let cluster = recording_cluster();
    let mut running =
        cluster.mpiexec("-launcher-exec ./recorder -H h1,h0").script(crate::SLEEPER).start();
    let secret = recorded_secret(&cluster);
    // That these bytes are the secret shows in the head's answer to a hello made with them.
    let port = cluster.shell(0, "ss -Hltn 'sport != 22' | grep -o '1:[0-9]*'").run();
    let port: u16 = port.succeeded().stdout.trim()[2..].parse().unwrap();
    let mut stream =
        cluster.in_network(1, || TcpStream::connect((Cluster::address(0), port))).unwrap();
    let (_, mut hello) =
        Handshake::call(&secret, Party::Launcher(0), Party::Launcher(u32::MAX)).unwrap();
    stream.write_all(&hello).and_then(|()| stream.read_exact(&mut hello)).unwrap();

    fs::write(cluster.files().join("go"), "").unwrap();
    running.wait_for("ready", 2);
    let in_hex = String::from_iter(secret.map(|byte| format!("{byte:02x}")));
    for process in (0..2).flat_map(|host| cluster.processes(host)) {
        for file in ["cmdline", "environ"] {
            let bytes = fs::read(format!("/proc/{}/{file}", process.pid)).unwrap_or_default();
            let holds = |part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
            assert!(!holds(&secret[..8]) && !holds(&in_hex.as_bytes()[..16]), "{process:?}");
        }
    }
}

#[test]
fn strangers_at_the_heads_port_are_dropped_without_harm() {
    let cluster = recording_cluster();
    let job = cluster.mpiexec("-launcher-exec ./recorder -H h1 hostname");
    let running = job.env("MUSTER_PORTS", "5000").start();
    cluster.wait_until(0, "test -e recorded");
    let connect = || TcpStream::connect((Cluster::address(0), 5000)).unwrap();
    let answer_to = |bytes: &[u8]| {
        let (mut stream, mut answer) = (cluster.in_network(1, connect), Vec::new());
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let sent = stream.write_all(bytes).and_then(|()| stream.read_to_end(&mut answer));
        assert!(!sent.is_err_and(|error| error.kind() == ErrorKind::WouldBlock), "it is kept open");
        answer
    };
    let (_, guess) =
        Handshake::call(&[7; 32], Party::Launcher(1), Party::Launcher(u32::MAX)).unwrap();
    for bytes in [&b"GET / HTTP/1.0\r\n\r\n"[..], &guess, &vec![0xff; 1 << 20]] {
        assert_eq!(answer_to(bytes), b"");
    }
    assert_eq!(answer_to(&[&PREAMBLE[..8], &999u32.to_le_bytes()].concat()), PREAMBLE);
    let _silent = cluster.in_network(1, || Vec::from_iter((0..300).map(|_| connect())));
    fs::write(cluster.files().join("go"), "").unwrap();
    running.finish().succeeded().silently().printed(["h1"]);
}

#[test]
fn a_daemon_of_another_wire_version_is_refused_by_name() {
    let cluster = Cluster::with_sshd(2);
    let rewrite = r#"sh -c '(head -c 8; printf "\347\3\0\0"; tail -c +5) | ssh "$@"' sh"#;
    let outcome = cluster.mpiexec("-H h1 --mca plm_rsh_agent").args([rewrite, "echo", "ran"]).run();
    outcome.exited_with(1).said(&["daemon on h1", "wire version 999"]).printed(NOTHING);
}
