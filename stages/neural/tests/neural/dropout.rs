use foldwise_neural::backend::Blueprint;
use foldwise_neural::networks::{Architecture, Mlp};

use crate::support::{TEMPERATURE, on_cpu, one_step, patterned};

const UNITS: usize = 64;
const STEPS: usize = 4000;

/// For each step on one row, what each hidden unit was multiplied by: it shows in the next layer's gradient.
fn masks(rate: f32) -> Vec<Vec<f64>> {
    let model = Architecture::Mlp(Mlp { hidden: vec![UNITS] }).build(Blueprint::new(vec![1], 2, false), rate).unwrap();
    let mut member = patterned(model, 1, 0.0);
    member.parameters.fill(0.0);
    member.parameters[UNITS..2 * UNITS].fill(1.0);
    let mask = |step| {
        let mut stack = on_cpu(&member);
        stack.train(&[one_step(&member, 0..1, step)], TEMPERATURE).unwrap();
        let gradients = stack.gradients().unwrap().remove(0);
        let of_bias = gradients[4 * UNITS];
        gradients[2 * UNITS..4 * UNITS].iter().step_by(2).map(|it| f64::from(it / of_bias)).collect()
    };
    (1..=STEPS).map(mask).collect()
}

#[test]
fn each_unit_is_dropped_at_the_rate_and_independently_and_the_mean_is_kept() {
    let masks = masks(0.3);
    assert!(masks.iter().flatten().all(|&it| it == 0.0 || (it - 1.0 / 0.7).abs() < 1e-6));
    // Five standard errors.
    let assert_rate = |units: [usize; 2], rate: f64| {
        let dropped = masks.iter().filter(|mask| units.iter().all(|&unit| mask[unit] == 0.0)).count();
        let error = dropped as f64 / STEPS as f64 - rate;
        assert!(error.abs() < 5.0 * (rate * (1.0 - rate) / STEPS as f64).sqrt(), "units {units:?} are off by {error}");
    };
    for unit in 0..UNITS {
        assert_rate([unit, unit], 0.3);
        (0..unit).for_each(|other| assert_rate([unit, other], 0.09));
    }
}
