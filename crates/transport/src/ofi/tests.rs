use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use super::packet::Sequence;

#[test]
fn the_declarations_agree_with_the_headers() {
    let mut source = String::from("#include <stddef.h>\n");
    for header in ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_rma"] {
        writeln!(source, "#include <rdma/{header}.h>").unwrap();
    }
    for (expression, value) in super::sys::assumptions() {
        writeln!(source, "_Static_assert({expression} == {value}ull, \"{expression}\");").unwrap();
    }
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-xc", "-"]);
    let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}

#[test]
fn shuffled_packets_come_out_in_order_across_the_wrap_and_repeats_do_not() {
    let numbers = Vec::from_iter((0..200).map(|step| (u32::MAX - 99).wrapping_add(step)));
    for seed in 0..50 {
        let mut shuffled = numbers.repeat(2);
        fastrand::Rng::with_seed(seed).shuffle(&mut shuffled);
        let (mut sequence, mut taken) = (Sequence::starting_at(numbers[0]), Vec::new());
        for number in shuffled {
            if sequence.admit(number, &number.to_le_bytes()) {
                taken.push(number);
            }
            let due = std::iter::from_fn(|| sequence.due());
            taken.extend(due.map(|packet| u32::from_le_bytes(packet.try_into().unwrap())));
        }
        assert_eq!(taken, numbers);
    }
}
