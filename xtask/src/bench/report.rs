//! Medians and ratios, as a Markdown table.

use super::Samples;
use super::rows::{Row, Section};

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Muster's time over that of the peer against which it does worst. Times are divided round by
/// round before the median is taken, since the machine's speed drifts between rounds.
fn ratio(samples: &Samples) -> Option<f64> {
    let against = |peer: &Vec<f64>| {
        median(samples[0].iter().zip(peer).map(|(ours, its)| ours / its).collect())
    };
    samples[1..].iter().filter_map(against).max_by(f64::total_cmp)
}

/// Three significant digits, and no exponent.
fn figure(value: Option<f64>) -> String {
    value.map_or(String::new(), |value| {
        format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize)
    })
}

pub fn table(names: &[&str], rows: &[Row], samples: &[Samples]) -> String {
    let line = |title: &str, cells: Vec<String>| {
        format!(
            "| {title:36} |{}\n",
            cells.iter().map(|cell| format!(" {cell:>8} |")).collect::<String>()
        )
    };
    let mut text =
        line("Median, µs", names.iter().chain(&["Ratio"]).map(|&name| name.into()).collect());
    text += &line(&"-".repeat(36), vec!["-------:".into(); names.len() + 1]);
    let mut ratios = Vec::new();
    for (row, samples) in rows.iter().zip(samples) {
        let medians = samples.iter().map(|times| median(times.clone()));
        text += &line(&row.title, medians.chain([ratio(samples)]).map(figure).collect());
        ratios.extend(ratio(samples).filter(|_| row.section == Section::PointToPoint));
    }
    if let Some(worst) = ratios.iter().copied().max_by(f64::total_cmp) {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        text += &format!("\nPoint-to-point ratios: geometric mean {mean:.2}, worst {worst:.2}\n");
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
        assert!(text.ends_with("geometricmean0.25,worst0.50\n"), "{text}");
    }
}
