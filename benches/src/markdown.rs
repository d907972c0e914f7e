//! Tables and figures as text.

use std::fmt::{self, Formatter};

use crate::results::Cell;
use crate::stats;

/// Pads the columns so that the table also reads well in a terminal: the first to the left, the rest to the right.
pub fn table(f: &mut Formatter, lines: &[Vec<String>]) -> fmt::Result {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
    writeln!(f)?;
    for (index, line) in lines.iter().enumerate() {
        write!(f, "| {:<1$} |", line[0], widths[0])?;
        for (text, width) in line.iter().zip(&widths).skip(1) {
            write!(f, " {text:>width$} |")?;
        }
        if index == 0 {
            write!(f, "\n|-{}-|", "-".repeat(widths[0]))?;
            widths[1..].iter().try_for_each(|&width| write!(f, "-{}:|", "-".repeat(width)))?;
        }
        writeln!(f)?;
    }
    Ok(())
}

pub fn cell_text(cell: &Cell) -> String {
    let spread = stats::spread(&cell.samples).map_or(String::new(), |spread| format!(" ±{:.0}%", spread * 100.0));
    let measured = cell.median().map(|median| figure(median) + &spread);
    let parts: Vec<String> = measured.into_iter().chain(cell.gap.map(|gap| gap.to_string())).collect();
    parts.join(", then ")
}

/// A figure with no more digits than the noise allows. A rare event's count keeps two.
pub fn figure(value: f64) -> String {
    let zeros = if value > 0.0 { -value.log10() as usize } else { 0 };
    format!("{value:.*}", usize::from(value < 99.95) + usize::from(value < 9.995) + zeros)
}

/// A ratio, with another decimal where it is small.
pub fn ratio(value: f64) -> String {
    format!("{value:.*}", 2 + usize::from(value < 0.0995))
}

#[test]
fn figures_keep_their_leading_digits() {
    let figures = [1234.5, 12.34, 0.43, 0.0123, 0.000_456, 0.0].map(figure);
    assert_eq!(figures, ["1234", "12.3", "0.43", "0.012", "0.00046", "0.00"]);
}
