//! Metrics of the probabilities themselves. Each needs at least one row.

use foldwise_api::Probabilities;

/// Probabilities are clipped at the machine epsilon, so a confident error costs about 36.
pub fn log_loss(labels: &[u32], probabilities: &Probabilities) -> f64 {
    let loss = |(row, &label): (&[f64], &u32)| -row[label as usize].clamp(f64::EPSILON, 1.0 - f64::EPSILON).ln();
    probabilities.rows().zip(labels).map(loss).sum::<f64>() / labels.len() as f64
}

/// Squared errors summed over classes, and halved when there are two.
pub fn brier(labels: &[u32], probabilities: &Probabilities) -> f64 {
    let error = |(row, &label): (&[f64], &u32)| -> f64 {
        row.iter().zip(0..).map(|(probability, class)| (probability - f64::from(class == label)).powi(2)).sum()
    };
    let scale = if probabilities.classes == 2 { 0.5 } else { 1.0 };
    scale * probabilities.rows().zip(labels).map(error).sum::<f64>() / labels.len() as f64
}

/// The gap between the predicted class's probability and its accuracy, over equal bins that are closed on the right.
pub fn expected_calibration_error(labels: &[u32], probabilities: &Probabilities, bins: usize) -> f64 {
    let inner_edges: Vec<f64> = (1..bins).map(|edge| edge as f64 / bins as f64).collect();
    let mut gaps = vec![0.0; bins];
    for ((row, &label), predicted) in probabilities.rows().zip(labels).zip(probabilities.most_probable()) {
        let confidence = row[predicted as usize];
        gaps[inner_edges.partition_point(|&edge| edge < confidence)] += confidence - f64::from(predicted == label);
    }
    gaps.iter().map(|gap| gap.abs()).sum::<f64>() / labels.len() as f64
}
