//! Reports for people, as lines of text.

mod cause;
mod profile;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub use profile::profile;
pub use state::{doing, place};

use crate::{Answer, Portrait, Ranks};

/// So that a report fits on a screen.
const MOST_GROUPS: usize = 12;

/// By world rank.
pub type Answers = BTreeMap<u32, Answer>;

fn portraits(answers: &Answers) -> impl Iterator<Item = (u32, &Portrait)> {
    answers.iter().filter_map(|(&rank, answer)| Some((rank, answer.as_deref().ok()?)))
}

/// What the `stuck` ranks wait for, and what the others do. Unless it `is_proven`, it is a warning.
pub fn deadlock(answers: &Answers, stuck: &Ranks, is_proven: bool) -> Vec<String> {
    let involved = stuck.iter().map(|rank| (rank, answers[&rank].clone())).collect();
    let (path, story) = cause::story(&involved);
    let title = if is_proven { "deadlock" } else { "warning: the job seems deadlocked" };
    let mut lines = vec![format!("{title}: {story}")];
    let mut groups = state::fold(answers, |_| ());
    groups.sort_by_key(|group| !path.iter().any(|&rank| group.ranks.contains(rank)));
    for group in groups.iter().take(MOST_GROUPS) {
        lines.push(format!("  {}: {}", group.ranks.named(), group.doing));
        lines.extend(group.place.iter().map(|place| format!("    in {place}")));
    }
    lines.extend(left_out(&groups, MOST_GROUPS));
    lines.extend(cause::hints(&involved).into_iter().map(|hint| format!("  note: {hint}")));
    if !is_proven {
        lines.push(format!("  the job runs on, since {}", cause::doubt(&involved)));
    }
    lines
}

fn left_out(groups: &[state::Group], shown: usize) -> Option<String> {
    let rest = Ranks::from_iter(groups.iter().skip(shown).flat_map(|group| group.ranks.iter()));
    (!rest.is_empty()).then(|| format!("  {}: in other states", rest.named()))
}

/// A table of what ranks are doing, which fits on a screen if it `is_brief`.
pub fn status(answers: &Answers, is_brief: bool) -> Vec<String> {
    let groups = state::fold(answers, |portrait| portrait.depths);
    let shown = if is_brief { MOST_GROUPS } else { groups.len() };
    let mut rows =
        vec![["RANKS", "FOR", "REQUESTS", "POSTED", "UNEXPECTED", "DOING"].map(String::from)];
    for group in groups.iter().take(shown) {
        let members =
            Vec::from_iter(group.ranks.iter().filter_map(|it| answers[&it].as_ref().ok()));
        let depth = |of: fn(&crate::Depths) -> usize| {
            members.first().map_or(String::new(), |it| of(&it.depths).to_string())
        };
        let times = || members.iter().map(|portrait| portrait.duration);
        let time = match (times().min().map(seconds), times().max().map(seconds)) {
            (Some(least), Some(most)) if least != most => format!("{least}-{most} s"),
            (time, _) => time.map_or(String::new(), |time| format!("{time} s")),
        };
        let place = group.place.iter().map(|place| format!(", in {place}"));
        rows.push([
            group.ranks.to_string(),
            time,
            depth(|it| it.requests),
            depth(|it| it.posted_receives),
            depth(|it| it.unexpected_messages),
            String::from_iter([group.doing.clone()].into_iter().chain(place)),
        ]);
    }
    let mut lines = table(&rows, |column| (1..5).contains(&column));
    lines.extend(left_out(&groups, shown));
    lines
}

fn seconds(time: Duration) -> String {
    format!("{:.*}", usize::from(time.as_secs() < 10), time.as_secs_f64())
}

fn table<const N: usize>(rows: &[[String; N]], is_number: fn(usize) -> bool) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| match is_number(column) {
            true => format!("  {text:>width$}"),
            false if column + 1 == N => format!("  {text}"),
            false => format!("  {text:<width$}"),
        };
        row.iter().zip(&widths).enumerate().map(cell).collect()
    };
    rows.iter().map(line).collect()
}
