//! The hosts and slots of the Slurm allocation that we run in.

use muster_bootstrap::wire::JOB_VARIABLE;

use super::hosts::{Entry, is_label};
use super::mapping::MAX_RANKS as MAX_HOSTS;
use crate::Error;

const NODE_LIST: &str = "SLURM_JOB_NODELIST";
pub const STEP_SIZE: &str = "SLURM_STEP_NUM_TASKS";
pub const INTERACTIVE: &str = "SLURM_PTY_PORT";
const MAX_NAME: usize = 255;

/// `None` outside an allocation. A rank, or a step's task other than an interactive shell, has had
/// its share of it already.
pub fn allocation(lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Vec<Entry>>, Error> {
    let is_shared_out = lookup(JOB_VARIABLE).is_some()
        || lookup(STEP_SIZE).is_some() && lookup(INTERACTIVE).is_none();
    let Some(list) = lookup(NODE_LIST).filter(|list| !list.is_empty() && !is_shared_out) else {
        return Ok(None);
    };
    let expected = format!("up to {MAX_HOSTS} hosts, as in n[01-03,7],login");
    let names = node_list(&list).ok_or_else(|| Error::bad_value(NODE_LIST, &list, &expected))?;
    let mut slots = vec![1; names.len()];
    // In a step, such as an interactive shell, the first describes that step alone.
    for variable in ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"] {
        let Some(text) = lookup(variable) else { continue };
        let bad = || Error::bad_value(variable, &text, "counts, as in 2(x3),1");
        if let Some(counts) =
            Some(counts(&text).ok_or_else(bad)?).filter(|it| it.len() == names.len())
        {
            slots = counts;
            break;
        }
    }
    let entry = |(name, slots)| Entry { user: None, name, slots, max_slots: None };
    Ok(Some(names.into_iter().zip(slots).map(entry).collect()))
}

/// Expands a list such as `rack[1-2]n[08-10,15],login`.
pub fn node_list(list: &str) -> Option<Vec<String>> {
    let (mut names, mut bracketed) = (Vec::new(), false);
    let separates = |c| {
        bracketed = c == '[' || (bracketed && c != ']');
        c == ',' && !bracketed
    };
    for mut pattern in list.trim().split(separates) {
        let mut found = vec![String::new()];
        while let Some((text, rest)) = pattern.split_once('[') {
            let (ranges, rest) = rest.split_once(']')?;
            let numbers = numbers(ranges, (MAX_HOSTS - names.len()) / found.len())?;
            let mut longer = Vec::new();
            for (start, number) in found.iter().flat_map(|it| numbers.iter().map(move |n| (it, n)))
            {
                longer.push(
                    Some(format!("{start}{text}{number}")).filter(|it| it.len() <= MAX_NAME)?,
                );
            }
            (found, pattern) = (longer, rest);
        }
        for name in found.into_iter().map(|start| start + pattern) {
            if names.len() == MAX_HOSTS || name.len() > MAX_NAME || !is_label(&name) {
                return None;
            }
            names.push(name);
        }
    }
    Some(names)
}

/// Expands `08-10,15`. A range's first number gives the width.
fn numbers(ranges: &str, most: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, first, last) =
            (first.len(), first.parse::<u64>().ok()?, last.parse::<u64>().ok()?);
        if width > MAX_NAME || last.checked_sub(first)? >= (most - numbers.len()) as u64 {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

/// Expands `2(x3),1`.
pub fn counts(text: &str) -> Option<Vec<usize>> {
    let mut counts = Vec::new();
    for item in text.trim().split(',') {
        let repeated = item.strip_suffix(')').and_then(|item| item.split_once("(x"));
        let (count, times) = repeated.unwrap_or((item, "1"));
        let times =
            times.parse().ok().filter(|&times: &usize| times <= MAX_HOSTS - counts.len())?;
        counts.extend(std::iter::repeat_n(count.parse::<usize>().ok().filter(|&n| n > 0)?, times));
    }
    Some(counts)
}
