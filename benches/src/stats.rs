//! Summaries of samples. Each is `None` when there are none.

pub fn median(samples: &[f64]) -> Option<f64> {
    let sorted = sorted(samples)?;
    Some((sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0)
}

/// Half the range, as a fraction of the median. It takes two samples.
pub fn spread(samples: &[f64]) -> Option<f64> {
    let [least, .., most] = sorted(samples)?[..] else { return None };
    Some((most - least) / 2.0 / median(samples)?).filter(|spread| spread.is_finite())
}

/// The least sample that `percent` of them do not exceed.
pub fn percentile(samples: &[f64], percent: usize) -> Option<f64> {
    let sorted = sorted(samples)?;
    Some(sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)])
}

pub fn geometric_mean(samples: &[f64]) -> Option<f64> {
    let logarithms: f64 = samples.iter().map(|sample| sample.ln()).sum();
    (!samples.is_empty()).then(|| (logarithms / samples.len() as f64).exp())
}

fn sorted(samples: &[f64]) -> Option<Vec<f64>> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    (!sorted.is_empty()).then_some(sorted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_two() {
        assert_eq!(median(&[9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(median(&[]), None);
    }

    #[test]
    fn spread_is_half_the_range_over_the_median() {
        assert_eq!(spread(&[130.0, 80.0, 100.0]), Some(0.25));
        assert_eq!(spread(&[100.0]), None);
        assert_eq!(spread(&[0.0, 0.0]), None);
    }

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        let samples: Vec<f64> = (1..=200).rev().map(f64::from).collect();
        assert_eq!(percentile(&samples, 99), Some(198.0));
        assert_eq!(percentile(&[7.0], 99), Some(7.0));
    }

    #[test]
    fn a_gain_and_an_equal_loss_cancel_in_the_geometric_mean() {
        assert!((geometric_mean(&[4.0, 0.25]).unwrap() - 1.0).abs() < 1e-12);
        assert_eq!(geometric_mean(&[]), None);
    }
}
