//! Ping-pongs of all sizes, and their plots.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::Samples;
use super::report::median;
use super::rows::Row;

const LARGEST: u32 = 64 << 20;
/// Told apart with any kind of colour vision.
const COLOURS: [RGBColor; 4] =
    [RGBColor(213, 94, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115), RGBColor(90, 90, 90)];

/// Each power of two, and an odd size on the way to the next. Where a protocol or a fragment
/// size of Muster's ends, also one byte more.
pub fn rows() -> Vec<Row> {
    let sizes = (0..=LARGEST.ilog2()).flat_map(|bit| {
        let just_over =
            [5, 7, 9, 11, 13, 15, 16, 17, 18, 23].contains(&bit).then_some((1 << bit) + 1);
        [Some(1 << bit), just_over, Some((3 << bit >> 1) | 1).filter(|_| bit > 0)]
    });
    let sizes = std::iter::once(0).chain(sizes.flatten().filter(|&size| size <= LARGEST));
    sizes.map(|size| format!("pingpong:{size}").parse().expect("a valid row")).collect()
}

/// Writes `latency.svg` and `bandwidth.svg`.
pub fn plot(directory: &Path, names: &[&str], rows: &[Row], samples: &[Samples]) -> Result<()> {
    let lines = |value: fn(f64, f64) -> f64| {
        let line = |mpi: usize| {
            let point = |(row, samples): (&Row, &Samples)| {
                let bytes = Some(f64::from(row.bytes)).filter(|&bytes| bytes > 0.0)?;
                Some((bytes, value(bytes, median(samples[mpi].clone())?)))
            };
            (names[mpi], rows.iter().zip(samples).filter_map(point).collect())
        };
        Vec::from_iter((0..names.len()).map(line))
    };
    draw(&directory.join("latency.svg"), "Half a round trip, µs", &lines(|_, time| time))?;
    draw(&directory.join("bandwidth.svg"), "MB/s", &lines(|bytes, time| bytes / time))
}

fn draw(path: &Path, quantity: &str, lines: &[(&str, Vec<(f64, f64)>)]) -> Result<()> {
    let values = || lines.iter().flat_map(|(_, points)| points).map(|&(_, value)| value);
    let range = 0.8 * values().fold(f64::MAX, f64::min)..1.25 * values().fold(0.0, f64::max);
    let sheet = SVGBackend::new(path, (720, 420)).into_drawing_area();
    sheet.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&sheet)
        .margin(24)
        .x_label_area_size(40)
        .y_label_area_size(60)
        .build_cartesian_2d((1.0..f64::from(LARGEST)).log_scale(), range.log_scale())?;
    let plain = |value: &f64| value.to_string();
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("Bytes").y_desc(quantity).x_label_formatter(&plain).y_label_formatter(&plain);
    mesh.light_line_style(TRANSPARENT).label_style(("sans-serif", 15)).draw()?;
    for ((name, points), colour) in lines.iter().zip(COLOURS) {
        let pen = colour.stroke_width(2);
        let line = chart.draw_series(LineSeries::new(points.clone(), pen))?;
        line.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], pen));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 15)).draw()?;
    Ok(sheet.present()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_rise_from_nothing_to_the_largest_and_straddle_the_eager_limit() {
        let sizes = Vec::from_iter(super::rows().iter().map(|row| row.bytes));
        assert!(sizes.is_sorted_by(|a, b| a < b), "{sizes:?}");
        assert_eq!((sizes[0], sizes[sizes.len() - 1]), (0, super::LARGEST));
        assert!(sizes.windows(3).any(|it| it == [65536, 65537, 98305]), "{sizes:?}");
    }
}
