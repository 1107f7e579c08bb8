use super::*;

fn options(line: &str) -> Result<Options, Error> {
    match parse(line.split(' ').map(OsString::from).collect())? {
        Parsed::Job(options) => Ok(*options),
        _ => panic!("{line} starts no job"),
    }
}

#[test]
fn words_after_the_program_belong_to_it() {
    let apps = options("--np=2 -l a -n 7 --help : -n 3 -- -b").unwrap().apps;
    assert_eq!(apps.iter().map(|app| app.ranks).collect::<Vec<_>>(), [Some(2), Some(3)]);
    assert_eq!(apps[0].command, ["a", "-n", "7", "--help"]);
    assert_eq!(apps[1].command, ["-b"]);
}

#[test]
fn a_count_is_never_left_without_its_program() {
    for line in ["-n 2", "-n 2 : a", "a : -n 2", "-n 1 --"] {
        assert!(matches!(options(line), Err(Error::NoProgram)), "{line}");
    }
}

#[test]
fn time_limits_take_fractions_and_refuse_nonsense() {
    assert_eq!(time_limit("t", "0.25").unwrap(), Duration::from_millis(250));
    assert_eq!(time_limit("t", "-1").unwrap(), Duration::ZERO);
    for text in ["nan", "inf", "1e99", "5s", ""] {
        assert!(time_limit("t", text).is_err(), "{text}");
    }
}
