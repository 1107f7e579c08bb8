use super::interfaces::*;

fn chosen(filter: &str) -> String {
    let all = [
        ("lo", "127.0.0.1"),
        ("docker0", "172.17.0.1"),
        ("ib0", "10.2.0.1"),
        ("eth0", "fd00::1"),
        ("eth0", "10.1.0.1"),
    ];
    let all = all.map(|(name, ip)| Address {
        interface: name.into(),
        ip: ip.parse().unwrap(),
        prefix_len: 16,
    });
    let chosen = Filter::parse(filter).unwrap().select(all.into());
    Vec::from_iter(chosen.iter().map(|it| it.ip.to_string())).join(" ")
}

#[test]
fn bridges_and_loopback_come_last_unless_the_user_orders_otherwise() {
    assert_eq!(chosen("all"), "10.1.0.1 10.2.0.1 fd00::1 172.17.0.1 127.0.0.1");
    assert_eq!(chosen("docker0, ib0"), "172.17.0.1 10.2.0.1");
    assert_eq!(chosen("^eth0,^127.0.0.0/8"), "10.2.0.1 172.17.0.1");
    assert_eq!(chosen("fd00::/8,10.0.0.0/8,^ib0"), "fd00::1 10.1.0.1");
    assert_eq!(chosen("10.2.0.1"), "10.2.0.1");
    assert_eq!(chosen("ETH0"), "");
}

#[test]
fn malformed_lists_and_ranges_are_refused() {
    for text in ["eth0 eth1", "^", "10.0.0.0/40", "eth*", "a-name-that-is-too-long"] {
        assert_eq!(Filter::parse(text), None, "{text}");
    }
    for text in ["0", "5-4", "70000", "1-", "a"] {
        assert_eq!(PortRange::parse(text), None, "{text}");
    }
}

#[test]
fn a_filter_that_leaves_nothing_lists_what_there_is() {
    let message = addresses(&Filter::parse("nothing0").unwrap()).unwrap_err().to_string();
    assert!(message.contains("MUSTER_INTERFACES=nothing0") && message.contains("lo 127.0.0.1"));
}

#[test]
fn a_full_port_range_is_named() {
    let loopback = addresses(&Filter::parse("127.0.0.1").unwrap()).unwrap();
    let first = listen(&loopback, PortRange::default()).unwrap();
    let port = first.local_addr().unwrap().port();
    let error = listen(&loopback, PortRange::parse(&port.to_string()).unwrap()).unwrap_err();
    assert!(error.to_string().starts_with(&format!("no port of MUSTER_PORTS={port} is free")));
}
