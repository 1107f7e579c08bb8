//! Slurm on every host.

use std::fs;

use super::Cluster;
use crate::Job;

impl Cluster {
    /// Hosts that are Slurm's nodes, with this many CPUs each and the controller on `h0`. They run
    /// no sshd.
    pub fn with_slurm(count: usize, cpus: usize) -> Self {
        let cluster = Self::new(count);
        let (files, last) = (cluster.files().display(), count - 1);
        // Each node's PMIx server makes the same directory in `TmpFS`, so that cannot be shared.
        let settings = format!(
            "ClusterName=test\nSlurmctldHost=h0\nSlurmUser=root\nAuthType=auth/munge\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\n\
             SlurmdParameters=config_overrides\nSelectType=select/cons_tres\n\
             SelectTypeParameters=CR_CPU\nStateSaveLocation=/run/state\nSlurmdSpoolDir=/run/spool\n\
             SlurmctldPidFile=/run/slurmctld.pid\nSlurmdPidFile=/run/slurmd.pid\nTmpFS=/run\n\
             SlurmctldLogFile={files}/slurmctld.log\nSlurmdLogFile={files}/slurmd-%n.log\n\
             NodeName=h[0-{last}] CPUs={cpus} State=UNKNOWN\n\
             PartitionName=all Nodes=ALL Default=YES State=UP\n"
        );
        fs::write(cluster.files().join("slurm.conf"), settings).unwrap();
        cluster.shell(0, "umask 77; head -c 128 /dev/urandom >munge.key").run().succeeded();
        let munge = "mkdir /run/munge /run/state /run/spool && munged --force \
            --key-file=\"$PWD/munge.key\" --log-file=/run/munge/log --seed-file=/run/munge/seed";
        for host in 0..count {
            let controller = if host == 0 { "slurmctld &&" } else { "" };
            cluster.shell(host, &format!("{munge} && {controller} slurmd")).run().succeeded();
        }
        cluster.wait_until(0, &format!("test \"$(sinfo -h -o '%t %D')\" = 'idle {count}'"));
        cluster
    }

    /// `srun` on `h0` with these words. Further arguments are the command to run.
    pub fn srun(&self, words: &str) -> Job {
        self.command(0, "srun").arg("--quiet").args(words.split_whitespace())
    }

    /// `salloc` on `h0` with these words. Further arguments are the command to run inside.
    pub fn salloc(&self, words: &str) -> Job {
        self.command(0, "salloc").arg("--quiet").args(words.split_whitespace())
    }
}
