use foldwise_neural::backend::Member;

use crate::operations::all_models;
use crate::support::{SPARSITY, assert_close, loss_and_gradients, on_cpu, on_every_backend, patterned};

fn objective(member: &Member) -> f64 {
    let gates = &member.parameters[..member.model.blueprint.gate_count()];
    let open: f64 = gates.iter().map(|&logit| 1.0 / (1.0 + f64::from(-logit).exp())).sum();
    loss_and_gradients(on_cpu(member), member).0 + f64::from(SPARSITY) * open
}

/// The slope between two distances from a parameter's value.
fn difference(member: &mut Member, place: usize, ends: [f32; 2]) -> f64 {
    let value = member.parameters[place];
    let [above, below] = ends.map(|step| {
        member.parameters[place] = value + step;
        objective(member)
    });
    member.parameters[place] = value;
    (above - below) / f64::from(ends[0] - ends[1])
}

#[test]
fn every_operation_and_network_matches_finite_differences() {
    // With so many inputs, a sum is taken in pieces.
    let long_sum = all_models(&[300]).into_iter().filter(|(name, _)| name == "linear");
    for (name, model) in all_models(&[1, 3, 1, 2]).into_iter().chain(long_sum) {
        let mut member = patterned(model, 19, 2.0);
        let (model, (_, gradients)) = (member.model.clone(), loss_and_gradients(on_cpu(&member), &member));
        let mut start = 0;
        for (weights, matrix) in model.blueprint.learned_matrices() {
            let places = start..start + model.blueprint[weights].size();
            start = places.end;
            if model.blueprint.is_statistic(weights) {
                continue;
            }
            let largest = gradients[places.clone()].iter().fold(0.0, |largest: f32, it| largest.max(it.abs()));
            for place in places {
                // A long step may cross a ReLU's corner and a short one drowns in f32's rounding, so one must agree.
                // Where a corner is nearer still, one side is clear of it.
                let agrees = |ends: [f32; 2]| {
                    let error = difference(&mut member, place, ends) - f64::from(gradients[place]);
                    error.abs() <= f64::from(2e-3 * largest + 1.2e-7 / (ends[0] - ends[1]))
                };
                let steps = [[1e-2, -1e-2], [2e-3, -2e-3], [3e-4, -3e-4], [6e-4, 0.0], [0.0, -6e-4]];
                assert!(steps.into_iter().any(agrees), "{name}: {matrix}, parameter {place}");
            }
        }
    }
}

#[test]
fn every_matrix_of_a_network_gets_a_gradient() {
    for (name, model) in all_models(&[1, 3, 1, 2]).into_iter().filter(|(name, _)| name.starts_with('{')) {
        let member = patterned(model, 19, 2.0);
        let mut gradients = loss_and_gradients(on_cpu(&member), &member).1.into_iter();
        for (weights, matrix) in member.model.blueprint.learned_matrices() {
            let total: f32 = gradients.by_ref().take(member.model.blueprint[weights].size()).map(f32::abs).sum();
            assert!(total > 1e-6, "{name}: {matrix}");
        }
    }
}

#[test]
fn every_backend_gives_the_same_logits_and_gradients_with_dropout_on() {
    for (name, model) in all_models(&[1, 3, 1, 2, 1, 1, 1, 1, 1]) {
        let member = patterned(model, 150, 0.5);
        let logits = on_cpu(&member).validation_logits(0.3).unwrap().remove(0);
        let (loss, gradients) = loss_and_gradients(on_cpu(&member), &member);
        for (backend, mut stack) in on_every_backend(&member) {
            let what = format!("{name} on {backend}");
            assert_close(&stack.validation_logits(0.3).unwrap()[0], &logits, 2e-5, &what);
            let other = loss_and_gradients(stack, &member);
            assert_close(&[other.0], &[loss], 1e-5, &what);
            assert_close(&other.1, &gradients, 2e-5, &what);
        }
    }
}
