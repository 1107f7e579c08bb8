use std::fs;

use super::hosts::{Entry, names_this_host};
use super::*;

#[test]
fn host_entries_are_read_in_both_dialects() {
    for (text, user, name, slots, max_slots) in [
        ("h", None, "h", 1, None),
        ("h:4", None, "h", 4, None),
        (" h : 4 ", None, "h", 4, None),
        ("h\tslots = 4  max_slots=8", None, "h", 4, Some(8)),
        ("h max-slots=8", None, "h", 8, Some(8)),
        ("me@w.1.test:2", Some("me"), "w.1.test", 2, None),
        ("::1 slots=3", None, "::1", 3, None),
        ("[::1]:3", None, "[::1]", 3, None),
    ] {
        let expected = Entry { user: user.map(String::from), name: name.into(), slots, max_slots };
        assert_eq!(Entry::parse(text).unwrap(), expected, "{text}");
    }
    for text in
        ["", "h:", "h:0", "h:x", "h 4", "h slots=-1", "h slots=4 max_slots=2", "-oProxy", "a;b"]
    {
        assert!(Entry::parse(text).is_err(), "{text}");
    }
}

#[test]
fn hosts_that_share_a_first_label_are_different() {
    for name in ["w.1.test", "W.1.TEST.", "w", "localhost", "127.0.1.1", "[::1]"] {
        assert!(names_this_host(name, "w.1.test"), "{name}");
    }
    assert!(!names_this_host("w.2.test", "w.1.test"));
    assert!(!names_this_host("w.2.test", "w"));
}

/// Two sockets of two cores of two threads, numbered as Linux does on x86: CPU n and n + 4 share a
/// core. Each socket is a NUMA node with one L3 cache.
fn masks(allowed: &str, bind: &str, map: &str, ranks: usize) -> String {
    let sysfs = tempfile::tempdir().unwrap();
    for cpu in 0..8 {
        let core = format!("{},{}\n", cpu % 4, cpu % 4 + 4);
        let socket = if cpu % 4 < 2 { "0-1,4-5\n" } else { "2-3,6-7\n" };
        for (file, text) in [
            ("topology/thread_siblings_list", core.as_str()),
            ("topology/core_siblings_list", socket),
            (&format!("node{}/cpulist", cpu % 4 / 2), socket),
            ("cache/index3/level", "3\n"),
            ("cache/index3/shared_cpu_list", socket),
        ] {
            let path = sysfs.path().join(format!("cpu{cpu}/{file}"));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }
    let mut binding = Binding::default();
    if !bind.is_empty() {
        binding.bind_to("-bind-to", bind).unwrap();
    }
    if !map.is_empty() {
        binding.map_by("-map-by", map).unwrap();
    }
    let topology = Topology { allowed: Cpus::parse(allowed).unwrap(), sysfs: sysfs.path().into() };
    binding.assign(&topology, ranks).iter().map(Cpus::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn ranks_are_dealt_over_one_object_and_bound_to_another() {
    assert_eq!(masks("0-7", "core", "", 5), "0,4 1,5 2,6 3,7 0,4");
    assert_eq!(masks("0-7", "core", "socket", 4), "0,4 2,6 1,5 3,7");
    assert_eq!(masks("0-7", "hwthread", "core", 5), "0 1 2 3 4");
    assert_eq!(masks("0-7", "socket", "core", 3), "0-1,4-5 0-1,4-5 2-3,6-7");
    assert_eq!(masks("0-7", "core", "ppr:2:socket", 4), "0,4 1,5 2,6 3,7");
    assert_eq!(masks("0-7", "none", "core", 2), "0-7 0-7");
    assert_eq!(masks("0-7", "user:0+2,7", "", 3), "0,2 7 0,2");
    for halves in
        [("core:2", ""), ("", "node:PE=2"), ("", "core:PE=2"), ("", "numa"), ("l3cache", "")]
    {
        assert_eq!(masks("0-7", halves.0, halves.1, 2), "0-1,4-5 2-3,6-7", "{halves:?}");
    }
}

#[test]
fn binding_stays_inside_the_inherited_mask() {
    assert_eq!(masks("1-2,5", "core", "", 3), "1,5 2 1,5");
    assert_eq!(masks("1-2,5", "socket", "", 2), "1,5 2");
    assert_eq!(masks("1-2,5", "core:2000000000", "", 1), "1-2,5");
}

#[test]
fn slurm_lists_are_expanded_within_limits() {
    for (list, names) in [
        ("a", "a"),
        ("n[8-10,015],login.x", "n8 n9 n10 n015 login.x"),
        ("r[1-2]n[09-10]-ib", "r1n09-ib r1n10-ib r2n09-ib r2n10-ib"),
    ] {
        assert_eq!(slurm::node_list(list).unwrap().join(" "), names);
    }
    for list in ["", "a,,b", "n[", "n[]", "n]", "n[2-1]", "n[0-9999999999]", "[0-999][0-999]", "-a"]
    {
        assert_eq!(slurm::node_list(list), None, "{list}");
    }
    assert_eq!(slurm::counts("2(x3),1"), Some(vec![2, 2, 2, 1]));
    for counts in ["", "0", "2(x3", "1(x99999999999)"] {
        assert_eq!(slurm::counts(counts), None, "{counts}");
    }
}
