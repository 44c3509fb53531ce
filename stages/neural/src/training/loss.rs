//! Softmax focal loss with class weights. With a `gamma` of 0 it is cross-entropy.

use foldwise_api::FitData;

use super::settings::{ClassWeight, LossKind, Training};

#[derive(Clone, Debug)]
pub struct Loss {
    /// 0 for a class without training rows.
    pub class_weights: Vec<f64>,
    pub gamma: f64,
}

impl Loss {
    pub fn new(settings: &Training, data: &FitData) -> Self {
        let counts = data.class_counts();
        let (counted, beta) = match settings.class_weight {
            ClassWeight::None => (&counts, 0.0),
            ClassWeight::Balanced => (&counts, settings.beta),
            ClassWeight::BalancedBeforeResampling => (&data.real_counts, settings.beta),
        };
        let weight = |(&count, &counted): (&usize, &usize)| match counted.max(1) as f64 {
            _ if count == 0 => 0.0,
            rows if beta == 1.0 => rows.recip(),
            rows => (1.0 - beta) / (1.0 - beta.powf(rows)),
        };
        let raw: Vec<f64> = counts.iter().zip(counted).map(weight).collect();
        let mean = raw.iter().sum::<f64>() / counts.iter().filter(|&&count| count > 0).count() as f64;
        let gamma = if settings.loss == LossKind::Focal { settings.gamma } else { 0.0 };
        Self { class_weights: raw.iter().map(|weight| weight / mean).collect(), gamma }
    }

    /// One row's loss. Its logits become `share` times their gradient.
    pub fn replace_with_gradient(&self, logits: &mut [f32], label: u32, share: f64) -> f64 {
        // Smaller gradients are lost in Adam's epsilon, and would fill the backward pass with slow subnormal numbers.
        const NEGLIGIBLE: f64 = 1e-14;
        let label = label as usize;
        let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let margin = f64::from(logits[label] - largest);
        logits.iter_mut().for_each(|logit| *logit = (*logit - largest).exp());
        let own = f64::from(std::mem::take(&mut logits[label]));
        let others: f64 = logits.iter().copied().map(f64::from).sum();
        let total = own + others;
        let (hit, miss, log_hit) = (own / total, others / total, margin - total.ln());

        let mut weight = self.class_weights[label];
        let mut slope = weight;
        if self.gamma > 0.0 {
            weight *= miss.powf(self.gamma);
            // The ratio tends to -1 as the row becomes certain.
            let ratio = if miss > 1e-9 { log_hit / miss } else { -1.0 };
            slope = weight * (1.0 - self.gamma * hit * ratio);
        }
        for (class, logit) in logits.iter_mut().enumerate() {
            let gradient = share * slope * if class == label { -miss } else { f64::from(*logit) / total };
            *logit = if gradient.abs() < NEGLIGIBLE { 0.0 } else { gradient as f32 };
        }
        -weight * log_hit
    }

    /// The mean over rows, given their row-major logits.
    pub fn mean(&self, mut logits: Vec<f32>, labels: &[u32]) -> f64 {
        let rows = logits.chunks_exact_mut(self.class_weights.len()).zip(labels);
        rows.map(|(logits, &label)| self.replace_with_gradient(logits, label, 0.0)).sum::<f64>() / labels.len() as f64
    }
}
