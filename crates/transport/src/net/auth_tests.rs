use super::auth::*;

const SECRET: Secret = [7; 32];
const A: Party = Party::Rank(3);
const B: Party = Party::Launcher(3);

fn call() -> (Handshake, Message) {
    Handshake::call(&SECRET, A, B).unwrap()
}

fn answer() -> Handshake {
    Handshake::answer(&SECRET, B).unwrap()
}

fn reply(side: &mut Handshake, message: &Message) -> Message {
    match side.receive(message) {
        Ok(Step::Reply(reply) | Step::Done { reply: Some(reply), .. }) => reply,
        other => panic!("{other:?}"),
    }
}

/// The side that awaits a step's message, and that message.
fn awaiting(step: usize) -> (Handshake, Message) {
    let ((mut waiting, mut message), mut other) = (call(), answer());
    for _ in 0..step {
        message = reply(&mut other, &message);
        std::mem::swap(&mut waiting, &mut other);
    }
    (other, message)
}

#[test]
fn both_sides_learn_their_peer_and_one_session_from_single_bytes() {
    let ((mut caller, hello), mut answerer) = (call(), answer());
    let challenge = reply(&mut answerer, &hello);
    let Ok(Step::Done { peer: B, reply: Some(proof) }) = caller.receive(&challenge) else {
        panic!("the challenge was refused")
    };
    let mut steps = Vec::from_iter(proof.iter().map(|&byte| answerer.receive(&[byte]).unwrap()));
    assert_eq!(steps.pop(), Some(Step::Done { peer: A, reply: None }));
    assert!(steps.iter().all(|step| *step == Step::More));
    assert_eq!(caller.session(), answerer.session());
    assert!(![hello, challenge, proof].as_flattened().windows(8).any(|part| part == [7; 8]));
}

#[test]
fn a_change_to_any_byte_of_any_message_is_final() {
    for (step, index) in (0..3).flat_map(|step| (0..MESSAGE_LEN).map(move |index| (step, index))) {
        let (mut side, message) = awaiting(step);
        let mut changed = message;
        changed[index] ^= 1;
        assert!(side.receive(&changed).is_err(), "{step} {index}");
        assert!(side.receive(&message).is_err());
    }
}

#[test]
fn other_secrets_other_addressees_replays_and_reflections_fail() {
    let refuses = |mut side: Handshake, message: Message| {
        assert_eq!(side.receive(&message), Err(AuthError::Unproven));
    };
    refuses(Handshake::answer(&[8; 32], B).unwrap(), call().1);
    refuses(Handshake::answer(&SECRET, Party::Rank(3)).unwrap(), call().1);
    refuses(call().0, awaiting(1).1);
    let (caller, hello) = call();
    refuses(caller, hello);

    let ((mut caller, hello), mut first, mut second) = (call(), answer(), answer());
    let challenge = reply(&mut first, &hello);
    reply(&mut second, &hello);
    refuses(second, reply(&mut caller, &challenge));
    refuses(first, challenge);
}

#[test]
fn the_first_twelve_bytes_name_another_version() {
    assert_eq!(PREAMBLE[..8], *b"\x89Muster\n");
    assert_eq!(answer().receive(b"\x89Muster\n\x01\x02\0\0"), Err(AuthError::Version(513)));
    assert_eq!(answer().receive(b"G"), Err(AuthError::Stranger));
}
