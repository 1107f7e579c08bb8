use super::*;
use crate::Process;

struct Mute;

impl Doorbell for Mute {
    fn arm(&self) -> u32 {
        0
    }

    fn sleep(&self, _: u32, _: Duration) -> bool {
        false
    }

    fn ring(&self) {}
}

fn patience(crowded: bool, spin_time: Duration) -> Patience {
    let config = Config {
        process: Process(0),
        world_size: 8,
        world_id: 0,
        eager_limit: 0,
        unexpected_limit: 0,
        direct_threshold: 0,
        spin_time,
        crowded,
        algorithm: None,
    };
    Patience::new(Arc::new(Mute), &config)
}

#[test]
fn every_turn_is_timed_for_a_while_after_a_lost_slice() {
    let patience = patience(true, CROWDED_AWAKE);
    let untimed_after = |now, away| {
        patience.learn(now, away);
        patience.untimed.load(Relaxed)
    };
    let loss = Duration::from_secs(1);
    assert_eq!(untimed_after(Duration::ZERO, SWITCH), UNTIMED);
    assert!(patience.give_turn());
    assert_eq!(patience.untimed.load(Relaxed), UNTIMED - 1);
    assert_eq!(untimed_after(loss, SLICE_AMONG_MANY), 0);
    assert_eq!(untimed_after(loss + CALM, SWITCH), 0);
    assert_eq!(untimed_after(loss + SLICE_AMONG_MANY + CALM, SWITCH), UNTIMED);
}

#[test]
fn no_turn_is_given_with_enough_cpus_or_no_time_awake() {
    for patience in [patience(false, CROWDED_AWAKE), patience(true, Duration::ZERO)] {
        patience.learn(Duration::ZERO, SWITCH);
        assert!(!patience.give_turn());
    }
}
