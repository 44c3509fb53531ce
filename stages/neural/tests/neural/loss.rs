use foldwise_api::FitData;
use foldwise_neural::training::{ClassWeight, Loss, Training};

use crate::support::{assert_close, table};

fn with_counts(counts: [usize; 3]) -> FitData {
    let mut rows = table(0, counts.iter().sum(), 1, false, |_, _| 0);
    rows.labels = (0..).zip(counts).flat_map(|(class, count)| vec![class; count]).collect::<Vec<_>>().into();
    FitData::new(["a", "b", "c"].map(String::from).to_vec(), rows, None)
}

fn weights(data: &FitData, class_weight: ClassWeight, beta: f64) -> Vec<f64> {
    Loss::new(&Training { class_weight, beta, ..Training::default() }, data).class_weights
}

#[test]
fn class_balanced_weights_sum_to_the_number_of_classes() {
    let data = with_counts([900, 90, 10]);
    assert_close(&weights(&data, ClassWeight::Balanced, 0.999), &[0.0444, 0.3063, 2.6493], 3e-5, "effective counts");
    assert_close(
        &weights(&data, ClassWeight::Balanced, 1.0),
        &[3.0 / 101.0, 30.0 / 101.0, 270.0 / 101.0],
        1e-12,
        "counts",
    );
    assert_eq!(weights(&data, ClassWeight::None, 0.999), [1.0; 3]);
}

#[test]
fn counts_from_before_resampling_are_used_only_when_asked_for() {
    let data = FitData { real_counts: vec![900, 90, 10], ..with_counts([900; 3]) };
    assert_close(&weights(&data, ClassWeight::Balanced, 0.999), &[1.0; 3], 1e-12, "after");
    assert_close(
        &weights(&data, ClassWeight::BalancedBeforeResampling, 0.999),
        &[0.0444, 0.3063, 2.6493],
        3e-5,
        "before",
    );
}

#[test]
fn an_empty_class_weighs_nothing_and_stays_out_of_the_mean() {
    assert_close(&weights(&with_counts([90, 10, 0]), ClassWeight::Balanced, 1.0), &[0.2, 1.8, 0.0], 1e-12, "weights");
}

#[test]
fn saturated_logits_give_finite_losses_and_gradients() {
    for gamma in [0.0, 0.5, 2.0] {
        let loss = Loss { class_weights: vec![1.0; 2], gamma };
        let (mut right, mut wrong) = ([1000.0, 0.0], [1000.0, 0.0]);
        assert_eq!((loss.replace_with_gradient(&mut right, 0, 1.0), right), (0.0, [0.0, 0.0]));
        assert_eq!((loss.replace_with_gradient(&mut wrong, 1, 1.0), wrong), (1000.0, [1.0, -1.0]));
    }
}
