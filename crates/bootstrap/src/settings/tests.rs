use std::time::Duration;

use super::*;

fn with(name: &str, value: &str) -> Result<Settings, SettingsError> {
    Settings::from_lookup(|asked| (asked == name).then(|| value.into()))
}

#[test]
fn defaults_read_back_as_declared() {
    let declared: Vec<_> = DECLARATIONS.iter().map(|d| d.default).collect();
    assert_eq!(Settings::default().values(), declared);
    assert_eq!(with("MUSTER_EAGER_LIMIT", "").unwrap().eager_limit, 65536);
}

#[test]
fn values_are_read_in_their_usual_spellings() {
    for (text, bytes) in
        [("0", 0), ("100", 100), ("8k", 8192), (" 2 MiB\r", 2 << 20), ("1G", 1 << 30)]
    {
        assert_eq!(with("MUSTER_EAGER_LIMIT", text).unwrap().eager_limit, bytes, "{text}");
    }
    for (text, micros) in [("0", 0), ("200us", 200), ("2 ms", 2000), ("1s", 1_000_000)] {
        assert_eq!(
            with("MUSTER_SPIN_TIME", text).unwrap().spin_time,
            Duration::from_micros(micros)
        );
    }
    assert!(!with("MUSTER_SINGLE_COPY", "OFF").unwrap().single_copy);
    assert_eq!(with("MUSTER_TRANSPORT", "TCP").unwrap().transport, TransportChoice::Tcp);
    let interfaces = with("MUSTER_INTERFACES", " enP1s0 , ^10.1.0.0/16\r").unwrap().interfaces;
    assert_eq!(interfaces.to_string(), "enP1s0,^10.1.0.0/16");
}

#[test]
fn a_bad_value_names_variable_value_and_remedy() {
    for (name, value) in [
        ("MUSTER_EAGER_LIMIT", "1025M"),
        ("MUSTER_EAGER_LIMIT", "-1"),
        ("MUSTER_EAGER_LIMIT", "1.5K"),
        ("MUSTER_UNEXPECTED_LIMIT", "99999999999999999G"),
        ("MUSTER_SPIN_TIME", "5"),
        ("MUSTER_SPIN_TIME", "99999999999999s"),
        ("MUSTER_SINGLE_COPY", "maybe"),
        ("MUSTER_TRANSPORT", "udp"),
        ("MUSTER_INTERFACES", "10.0.0.0/33"),
        ("MUSTER_PORTS", "2000-1000"),
    ] {
        let accepts = DECLARATIONS.iter().find(|d| d.name == name).unwrap().accepts;
        let expected = format!("{name}=\"{value}\" is not valid: expected {accepts}");
        assert_eq!(with(name, value).unwrap_err().to_string(), expected);
    }
}

#[test]
fn only_misspelt_names_are_unknown() {
    let nearest = |name: &str| UnknownSetting::check(name.as_ref()).map(|u| u.nearest);
    assert_eq!(nearest("MUSTER_EAGRE_LIMIT"), Some("MUSTER_EAGER_LIMIT"));
    assert_eq!(nearest("MUSTER_spin"), Some("MUSTER_SPIN_TIME"));
    assert_eq!(["MUSTER_SPIN_TIME", "MUSTER_JOB", "MUSTERED"].map(nearest), [None; 3]);
}

#[test]
fn the_manual_lists_exactly_the_table() {
    let manual = include_str!("../../../../docs/settings.md");
    let listed: Vec<_> = manual.lines().filter(|line| line.starts_with("| `MUSTER_")).collect();
    let row = |d: &Declaration| {
        format!("| `{}` | `{}` | {} | {} |", d.name, d.default, d.accepts, d.help)
    };
    assert_eq!(listed, DECLARATIONS.iter().map(row).collect::<Vec<_>>());
}
