//! Medians and ratios, as a Markdown table.

use super::Samples;
use super::rows::{Row, Section, Setup};

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    let logarithms: f64 = values.iter().map(|value| value.ln()).sum();
    (!values.is_empty()).then(|| (logarithms / values.len() as f64).exp())
}

/// Muster's time over that of the peer against which it does worst. Times are divided round by
/// round before the median is taken, since the machine's speed drifts between rounds.
fn ratio(samples: &Samples) -> Option<f64> {
    samples[1..].iter().filter_map(|peer| over(&samples[0], peer)).max_by(f64::total_cmp)
}

fn over(ours: &[f64], theirs: &[f64]) -> Option<f64> {
    median(ours.iter().zip(theirs).map(|(ours, its)| ours / its).collect())
}

/// Three significant digits, and no exponent.
fn figure(value: Option<f64>) -> String {
    value.map_or(String::new(), |value| {
        format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize)
    })
}

fn line(title: &str, cells: Vec<String>) -> String {
    let cells = cells.iter().map(|cell| format!(" {cell:>8} |")).collect::<String>();
    format!("| {title:36} |{cells}\n")
}

fn head(title: &str, names: &[&str]) -> String {
    line(title, names.iter().map(|&name| name.into()).collect())
        + &line(&"-".repeat(36), vec!["-------:".into(); names.len()])
}

/// The times of Muster's variants over its own, on the rows that any has measured.
pub fn variants(names: &[&str], rows: &[Row], samples: &[Samples], variants: &[Samples]) -> String {
    let all = rows.iter().zip(samples).zip(variants);
    let measured = all.filter(|(_, variants)| variants.iter().any(|times| !times.is_empty()));
    let lines = String::from_iter(measured.map(|((row, samples), variants)| {
        line(&row.title, variants.iter().map(|times| figure(over(times, &samples[0]))).collect())
    }));
    if lines.is_empty() {
        lines
    } else {
        format!("\n{}{lines}", head("Over C with the defaults", names))
    }
}

pub fn table(names: &[&str], rows: &[Row], samples: &[Samples]) -> String {
    let mut text = head("Median, µs", &[names, &["Ratio"]].concat());
    let measured = || rows.iter().zip(samples);
    for (row, samples) in measured() {
        let medians = samples.iter().map(|times| median(times.clone()));
        text += &line(&row.title, medians.chain([ratio(samples)]).map(figure).collect());
    }
    let on_files = |row: &Row| row.section == Section::Files;
    for (name, counts) in
        [("Communication", Row::is_communication as fn(&Row) -> bool), ("File", on_files)]
    {
        let ratios = measured().filter(|(row, _)| counts(row)).filter_map(|(_, it)| ratio(it));
        let ratios = Vec::from_iter(ratios);
        let worst = ratios.iter().copied().max_by(f64::total_cmp);
        if let Some((mean, worst)) = geometric_mean(&ratios).zip(worst) {
            text += &format!("\n{name} ratios: geometric mean {mean:.2}, worst {worst:.2}\n");
        }
    }
    let own_times = |kernel, bytes, ranks| {
        let key = (kernel, bytes, ranks, Setup::Default);
        let row = measured().find(|(it, _)| (&*it.kernel, it.bytes, it.ranks, it.setup) == key);
        row.map(|(_, samples)| &samples[0])
    };
    if let Some((ours, line)) = own_times("pingpong", 8, 2).zip(own_times("line", 0, 2))
        && let Some(excess) = median(ours.iter().zip(line).map(|(it, line)| it - line).collect())
    {
        text += &format!("\nPing-pong 8 B less the cache line: {excess:+.3} µs\n");
    }
    for (agree, ours) in measured().filter(|(row, _)| row.kernel == "agree") {
        if let Some(ratio) =
            own_times("allreduce", 8, agree.ranks).and_then(|it| over(&ours[0], it))
        {
            let ranks = agree.ranks;
            text += &format!("\nAgree over Muster's 8 B allreduce, {ranks} ranks: {ratio:.2}\n");
        }
        // All that a collective read or write does for the sake of errors is one agreement.
        let files = measured().filter(|(row, _)| on_files(row) && row.ranks == agree.ranks);
        if let Some(share) =
            files.filter_map(|(_, it)| over(&ours[0], &it[0])).max_by(f64::total_cmp)
        {
            let percent = figure(Some(100.0 * share));
            text += &format!("\nThe closing agreement's largest share of a file row: {percent}%\n");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_against_the_best_peer_and_survives_drift() {
        let rows =
            ["pingpong:8", "stream:8", "barrier:0", "line:0"].map(|row| row.parse().unwrap());
        let samples = [
            vec![vec![1.0, 10.0, 1.0], vec![2.0, 20.0, 2.0], vec![8.0, 80.0, 0.1]],
            vec![vec![1.0], vec![16.0], vec![8.0]],
            vec![vec![300.0], vec![100.0], vec![200.0]],
            vec![vec![0.05], vec![], vec![]],
        ];
        let text = table(&["A", "B", "C"], &rows, &samples).replace(' ', "");
        assert!(text.contains("|pingpong:8|1.00|2.00|8.00|0.500|"), "{text}");
        assert!(text.contains("|barrier:0|300|100|200|3.00|"), "{text}");
        assert!(text.contains("|line:0|0.0500||||"), "{text}");
        assert!(text.contains("geometricmean0.57,worst3.00\n"), "{text}");
        assert!(text.ends_with("lessthecacheline:+0.950µs\n"), "{text}");
    }

    #[test]
    fn agree_is_outside_the_mean_and_is_set_against_allreduce() {
        let rows = ["tcp/allreduce:8", "tcp/stream:8", "allreduce:8", "agree:0"];
        let samples = [[8.0, 4.0], [1.0, 8.0], [2.0, 1.0], [3.0, 9.0]];
        let samples = samples.map(|times| times.map(|time| vec![time]).to_vec());
        let text = table(&["A", "B"], &rows.map(|row| row.parse().unwrap()), &samples);
        let summary = "|\n\nCommunication ratios: geometric mean 0.79, worst 2.00\n\n\
                       Agree over Muster's 8 B allreduce, 2 ranks: 1.50\n";
        assert!(text.ends_with(summary), "{text}");
    }

    #[test]
    fn variants_are_set_against_our_own_c_api() {
        let rows = ["dup:0", "barrier:0"].map(|row| row.parse().unwrap());
        let samples = [(); 2].map(|()| vec![vec![4.0], vec![1.0]]);
        let others = [vec![vec![], vec![]], vec![vec![3.0], vec![]]];
        let text = variants(&["A", "B"], &rows, &samples, &others).replace(' ', "");
        assert!(text.ends_with(":|\n|barrier:0|0.750||\n"), "{text}");
    }
}
