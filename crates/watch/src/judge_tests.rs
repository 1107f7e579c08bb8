use super::*;

fn waits_for(ranks: &[u32]) -> Option<Blockage> {
    Some(Blockage { needs: ranks.iter().copied().collect(), ..Blockage::default() })
}

fn judge(statements: &[Option<Blockage>]) -> Judge {
    let mut judge = Judge::new(statements.len());
    (0..).zip(statements).for_each(|(rank, it)| judge.hear(rank, it.clone()));
    judge
}

fn suspects(statements: &[Option<Blockage>]) -> Option<(String, bool)> {
    let trial = judge(statements).open_trial()?;
    Some((trial.suspects().to_string(), trial.is_conclusive))
}

#[test]
fn only_ranks_that_depend_on_no_running_one_are_suspects() {
    let (cycle, chain) = ([waits_for(&[1]), waits_for(&[0])], [waits_for(&[3]), waits_for(&[4])]);
    let rest = [None, waits_for(&[0]), waits_for(&[0, 2]), waits_for(&[8])];
    assert_eq!(suspects(&[&cycle[..], &chain, &rest].concat()), Some(("0-1,5".into(), true)));
    assert_eq!(suspects(&[waits_for(&[1]), waits_for(&[0, 2]), None]), None);
}

#[test]
fn a_rank_in_finalize_is_stuck_only_with_one_that_is_not_or_with_all() {
    let finalizing =
        Some(Blockage { parting_needs: Some((0..3).collect()), ..Blockage::default() });
    assert_eq!(suspects(&[finalizing.clone(), finalizing.clone(), None]), None);
    assert_eq!(suspects(&vec![finalizing.clone(); 3]), Some(("0-2".into(), true)));
    assert_eq!(suspects(&[finalizing, waits_for(&[0]), None]), Some(("0-1".into(), true)));
}

#[test]
fn a_doubt_leaves_one_warning_once_it_is_overdue() {
    let threaded = Blockage { doubt: Some(Doubt::Threads), ..Blockage::default() };
    let revocable = Blockage { could_fail_it: Ranks::from_iter([1]), ..Blockage::default() };
    for early in [threaded, revocable] {
        assert_eq!(suspects(&[Some(early.clone()), None]), None);
        let blockage = Blockage { is_overdue: true, ..early };
        let mut judge = judge(&[Some(blockage.clone()), None]);
        let trial = judge.open_trial().unwrap();
        let testimony = Testimony { blockage: blockage.clone(), sent: 0, received: 0 };
        assert!(!trial.is_conclusive && judge.close_trial(&trial, |_| Some(&testimony)));
        judge.hear(0, Some(Blockage { stamp: 1, ..blockage }));
        assert!(judge.open_trial().is_none());
    }
}

#[test]
fn silence_a_change_or_a_frame_in_flight_acquits() {
    let mut judge = judge(&[waits_for(&[1]), waits_for(&[0])]);
    let trial = judge.open_trial().unwrap();
    let say = |peer, stamp, sent, received| {
        let blockage = Blockage { stamp, ..waits_for(&[peer]).unwrap() };
        Some(Testimony { blockage, sent, received })
    };
    let verdicts = [say(0, 0, 2, 5), None, say(0, 1, 2, 5), say(0, 0, 3, 5)].map(|second| {
        let both = [say(1, 0, 5, 2), second];
        judge.close_trial(&trial, |rank| both[rank as usize].as_ref())
    });
    assert_eq!(verdicts, [true, false, false, false]);
}
