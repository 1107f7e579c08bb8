//! OpenSSH on every host.

use std::fs;

use super::Cluster;

impl Cluster {
    /// Hosts between which root can `ssh`, with a key made for the test. The client's settings are
    /// in `ssh_config` among the cluster's files.
    pub fn with_sshd(count: usize) -> Self {
        let cluster = Self::new(count);
        let keys = "ssh-keygen -qt ed25519 -N '' -f key && echo \"* $(cat key.pub)\" >known";
        cluster.shell(0, keys).run().succeeded();
        let files = cluster.files().display();
        let server = format!(
            "HostKey {files}/key\nAuthorizedKeysFile {files}/key.pub\nStrictModes no\nUsePAM no\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\nPidFile /run/sshd.pid\n\
             MaxStartups 100\nPermitUserRC no\nSetEnv HOME={files}\n"
        );
        let client = format!(
            "IdentityFile {files}/key\nIdentitiesOnly yes\nUserKnownHostsFile {files}/known\n\
             KexAlgorithms curve25519-sha256\nUpdateHostKeys no\nIdentityAgent none\n"
        );
        fs::write(cluster.files().join("sshd_config"), server).unwrap();
        fs::write(cluster.files().join("ssh_config"), client).unwrap();
        let start = "mkdir /run/sshd && mount --bind ssh_config /etc/ssh/ssh_config &&
            /usr/sbin/sshd -f \"$PWD/sshd_config\"";
        for host in 0..count {
            cluster.shell(host, start).run().succeeded();
            // It is written once the port is open.
            cluster.wait_until(host, "test -s /run/sshd.pid");
        }
        cluster
    }
}
