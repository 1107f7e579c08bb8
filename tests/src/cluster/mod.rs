//! Hosts made of namespaces, for tests that need root.
//!
//! Each host has its own network, host name, process ids and `/run`, and shares all other files.
//! Its `eth0` leads to a bridge in one more namespace. No namespace has a name: each ends with a
//! process that reads a pipe from the test, so nothing outlives even a test that is killed.

mod slurm;
mod sshd;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tempfile::TempDir;

use crate::{Job, eventually, prefix, tool};

/// For a job, or for a server to come up. It is there to end a hang.
const LIMIT: Duration = Duration::from_secs(60);

/// Hosts `h0`, `h1` and so on, which know each other's names.
pub struct Cluster {
    hosts: Vec<Keeper>,
    switch: Keeper,
    files: TempDir,
}

/// A process on a host.
#[derive(Debug)]
pub struct HostProcess {
    /// As the test sees it.
    pub pid: Pid,
    pub name: String,
    pub command_line: String,
    pub is_stopped: bool,
}

impl HostProcess {
    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid, signal).unwrap();
    }
}

/// Holds namespaces open.
struct Keeper(Child);

impl Keeper {
    fn new(flags: &str, setup: &str, arguments: &[&OsStr]) -> Self {
        // With SIGCHLD ignored, the first process of a host collects its orphans.
        let script = format!("set -e; {setup}; echo ready; exec env --ignore-signal=CHLD cat");
        let mut command = Command::new("unshare");
        command.args(flags.split(' ')).args(["sh", "-c", &script, "sh"]).args(arguments);
        command.env("PATH", search_path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut keeper = Self(
            command
                .stderr(Stdio::piped())
                .spawn()
                .expect("cluster tests need util-linux's unshare"),
        );
        let mut line = String::new();
        BufReader::new(keeper.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        if line != "ready\n" {
            let cause = std::io::read_to_string(keeper.0.stderr.take().unwrap()).unwrap();
            panic!("cluster tests need iproute2 and the right to make namespaces: {cause}");
        }
        keeper
    }

    fn namespace(&self, kind: &str) -> String {
        format!("/proc/{}/ns/{kind}", self.0.id())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // That takes the host's first process along, and the kernel then kills all others.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The staged commands, the caller's, and those for root.
fn search_path() -> std::ffi::OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let places = [prefix().join("bin")].into_iter().chain(std::env::split_paths(&inherited));
    std::env::join_paths(places.chain(["/usr/sbin", "/sbin"].map(PathBuf::from))).unwrap()
}

impl Cluster {
    /// Hosts that run nothing yet.
    pub fn new(count: usize) -> Self {
        assert!(rustix::process::geteuid().is_root(), "cluster tests make hosts, which needs root");
        let files = tempfile::tempdir().unwrap();
        let names = (0..count).map(|host| format!("{} h{host}\n", Self::address(host)));
        let table = files.path().join("hosts");
        fs::write(&table, names.fold("127.0.0.1 localhost\n".to_owned(), |a, b| a + &b)).unwrap();
        let switch = Keeper::new("--net", "ip link add name hub up type bridge", &[]);
        let setup = "echo h$1 >/proc/sys/kernel/hostname; mount -t tmpfs -o mode=755 run /run
            mount --bind \"$2\" /etc/hosts; ip link set lo up
            ip link add name eth0 type veth peer name port$1 netns /proc/self/fd/3 3<\"$4\"
            ip address add $3/24 dev eth0; ip link set eth0 up";
        // The host's own /proc does not show the switch.
        let make = |host: usize| {
            let (number, address) = (host.to_string(), Self::address(host).to_string());
            let net = switch.namespace("net");
            let arguments = [number.as_ref(), table.as_os_str(), address.as_ref(), net.as_ref()];
            let setup = format!("{setup}; mount -t proc proc /proc");
            Keeper::new("--net --uts --mount --pid --kill-child", &setup, &arguments)
        };
        let cluster = Self { hosts: (0..count).map(make).collect(), switch, files };
        (0..count)
            .for_each(|host| cluster.on_switch(&format!("link set port{host} master hub up")));
        // The kernel marks a link as running a moment later.
        for host in 0..count {
            cluster.wait_until(host, "ip link show eth0 | grep -q 'state UP'");
        }
        cluster
    }

    pub fn address(host: usize) -> IpAddr {
        Ipv4Addr::new(10, 77, 0, host as u8 + 1).into()
    }

    /// A directory that all hosts see. Commands start in it.
    pub fn files(&self) -> &Path {
        self.files.path()
    }

    /// `program` on a host, with the staged commands first on its `PATH`.
    pub fn command(&self, host: usize, program: impl AsRef<OsStr>) -> Job {
        let kinds = [("net", "net"), ("uts", "uts"), ("mount", "mnt"), ("pid", "pid_for_children")];
        let flags =
            kinds.map(|(flag, kind)| format!("--{flag}={}", self.hosts[host].namespace(kind)));
        let job =
            Job::new("nsenter").args(flags).args(["env", "-C"]).arg(self.files()).arg(program);
        job.env("PATH", search_path())
            .env("SLURM_CONF", self.files().join("slurm.conf"))
            .limit(LIMIT)
    }

    /// A shell script on a host. Arguments become `$1` on.
    pub fn shell(&self, host: usize, script: &str) -> Job {
        self.command(host, "sh").args(["-c", script, "sh"])
    }

    /// `mpiexec` on `h0` with these words, which are separated by spaces.
    pub fn mpiexec(&self, words: &str) -> Job {
        self.command(0, tool("mpiexec")).args(words.split_whitespace())
    }

    /// Runs a script again and again until it succeeds.
    #[track_caller]
    pub fn wait_until(&self, host: usize, script: &str) {
        let again = format!("until {script}; do sleep 0.05; done");
        self.shell(host, &again).run().succeeded();
    }

    /// Runs `work` on a thread whose sockets are a host's.
    pub fn in_network<T: Send>(&self, host: usize, work: impl FnOnce() -> T + Send) -> T {
        let network = File::open(self.hosts[host].namespace("net")).unwrap();
        let enter = || move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network));
        std::thread::scope(|scope| scope.spawn(|| enter().map(|()| work())).join())
            .unwrap()
            .unwrap()
    }

    fn on_switch(&self, words: &str) {
        let job = Job::new("nsenter").arg(format!("--net={}", self.switch.namespace("net")));
        job.arg("ip").args(words.split(' ')).env("PATH", search_path()).run().succeeded();
    }

    /// From now on a host's packets vanish, in both directions.
    pub fn cut_off(&self, host: usize) {
        self.on_switch(&format!("link set port{host} nomaster"));
    }

    /// From now on packets between these two vanish.
    pub fn cut_between(&self, a: usize, b: usize) {
        for (host, other) in [(a, b), (b, a)] {
            let rule = format!("ip saddr {} drop", Self::address(other));
            let table = format!(
                "table ip cut {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"
            );
            self.command(host, "nft").arg(table).run().succeeded();
        }
    }

    /// As by a power cut: its processes die, and no peer is told.
    pub fn kill(&self, host: usize) {
        self.cut_off(host);
        for process in self.processes(host).iter().filter(|process| process.name == "cat") {
            let _ = kill_process(process.pid, Signal::KILL);
        }
        assert!(eventually(LIMIT, || self.processes(host).is_empty()), "h{host} does not die");
    }

    /// All that runs on a host. Zombies do not count.
    pub fn processes(&self, host: usize) -> Vec<HostProcess> {
        let Ok(ours) = fs::read_link(self.hosts[host].namespace("pid_for_children")) else {
            return Vec::new();
        };
        let read = |path: PathBuf| {
            let pid = Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?)?;
            fs::read_link(path.join("ns/pid")).ok().filter(|theirs| *theirs == ours)?;
            let stat = fs::read_to_string(path.join("stat")).ok()?;
            let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
            let words = fs::read(path.join("cmdline")).ok()?;
            let command_line = String::from_utf8_lossy(&words).replace('\0', " ");
            let (name, is_stopped) = (name.to_owned(), rest.starts_with('T'));
            (!rest.starts_with('Z')).then_some(HostProcess { pid, name, command_line, is_stopped })
        };
        fs::read_dir("/proc").unwrap().filter_map(|entry| read(entry.ok()?.path())).collect()
    }

    /// The processes on a host that have this name, as `ps` shows it.
    pub fn named(&self, host: usize, name: &str) -> Vec<HostProcess> {
        self.processes(host).into_iter().filter(|process| process.name == name).collect()
    }

    /// Panics unless all hosts soon run nothing but their servers.
    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let is_server = |process: &HostProcess| {
            process.command_line == "cat "
                || ["sshd", "sshd-session", "munged", "slurmd", "slurmctld", "slurmscriptd"]
                    .contains(&process.name.as_str())
        };
        let left = || {
            let all = (0..self.hosts.len()).flat_map(|host| self.processes(host));
            Vec::from_iter(all.filter(|process| !is_server(process)))
        };
        assert!(eventually(LIMIT / 3, || left().is_empty()), "still running: {:#?}", left());
    }
}
