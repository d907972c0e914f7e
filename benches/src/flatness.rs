//! How the cost of an operation changes with the size of the workload.

use std::fmt::{self, Formatter};

use crate::markdown;
use crate::results::{Rival, Row};
use crate::runtimes::Runtime;

/// `rows` has each workload and P count at every one of `scales` in turn.
pub fn table(f: &mut Formatter, rows: &[Row], scales: &[f64]) -> fmt::Result {
    writeln!(f, "\nGrowth is the cost of an operation at the largest scale over that at the smallest.")?;
    let mut header = vec!["Workload".to_owned()];
    header.extend(scales.iter().map(|scale| format!("gmp × {scale}")));
    header.extend(["Growth", "Fastest peer's growth"].map(String::from));
    let mut lines = vec![header];
    for sizes in rows.chunks(scales.len()) {
        let Some(cells) = sizes.iter().map(|row| row.cell(Runtime::Gmp)).collect::<Option<Vec<_>>>() else { continue };
        let growth = |cost: fn(&Row) -> Option<f64>| Some(format!("{:.2}", cost(sizes.last()?)? / cost(&sizes[0])?));
        let mut line = vec![sizes[0].to_string()];
        line.extend(cells.into_iter().map(markdown::cell_text));
        line.push(growth(|row| row.ours(Runtime::Gmp)).unwrap_or_default());
        line.push(growth(|row| row.theirs(Rival::FastestPeer)).unwrap_or_default());
        lines.push(line);
    }
    markdown::table(f, &lines)
}
