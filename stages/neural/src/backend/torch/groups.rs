//! The operations that mix the rows of a group in training.

use tch::{Kind, Tensor};

use super::pass::{Pass, Step};
use super::{Torch, number};
use crate::backend::{Attention, BatchNorm, NORM_EPSILON, Rows};

pub fn batch_normalise(pass: &mut Pass, x: Rows, BatchNorm { norm, statistics }: BatchNorm) -> Torch<Tensor> {
    let x = pass[x].f_squeeze_dim(2)?;
    let [running_mean, running_variance] = statistics.map(|it| &pass.matrices[it.0]);
    let scale = |variance: &Tensor| variance.f_add(&number(NORM_EPSILON)?)?.f_rsqrt();
    let Some(Step { groups, shares, .. }) = pass.step else {
        return pass.gain_and_bias(&x.f_sub(running_mean)?.f_mul(&scale(running_variance)?)?.f_unsqueeze(2)?, norm);
    };
    // Padding is in no group, so it adds to no statistic and gets a scale of 0.
    let (by_row, rows) = (groups.f_transpose(1, 2)?, groups.f_sum_dim_intlist(2, true, Kind::Float)?.f_clamp_min(1.0)?);
    let mean = groups.f_bmm(&x)?.f_div(&rows)?;
    let centred = x.f_sub(&by_row.f_bmm(&mean)?)?;
    let squares = groups.f_bmm(&centred.f_square()?)?;
    let normalised = centred.f_mul(&by_row.f_bmm(&scale(&squares.f_div(&rows)?)?)?)?;

    let variance = squares.f_div(&rows.f_sub(&number(1f32)?)?.f_clamp_min(1.0)?)?;
    let group_shares = groups.f_bmm(shares)?;
    for (running, seen) in [(running_mean, mean), (running_variance, variance)] {
        let distance = running.f_sub(&seen)?.f_detach()?.f_mul(&group_shares)?;
        pass.statistics.push(running.f_mul(&distance)?.f_sum(Kind::Float)?);
    }
    pass.gain_and_bias(&normalised.f_unsqueeze(2)?, norm)
}

pub fn attention(pass: &mut Pass, inputs: [Rows; 3], Attention { heads, scale, .. }: Attention) -> Torch<Tensor> {
    // Folds by heads by rows by a head's width.
    let by_head = |x: Rows| pass[x].f_squeeze_dim(2)?.f_unflatten(2, [heads as i64, -1])?.f_transpose(1, 2);
    let (queries, keys, values) =
        (by_head(inputs[0])?.f_mul(&number(scale)?)?, by_head(inputs[1])?, by_head(inputs[2])?);
    let scores = |keys: &Tensor| queries.f_matmul(&keys.f_transpose(2, 3)?);
    let mixed = if let Some(Step { groups, .. }) = pass.step {
        // A row of padding attends to itself alone.
        let together = groups.f_transpose(1, 2)?.f_bmm(groups)?;
        let own = together.f_select(1, 0)?.f_ones_like()?.f_diag_embed(0, 1, 2)?;
        let hidden = together.f_maximum(&own)?.f_log()?.f_unsqueeze(1)?;
        scores(&keys)?.f_add(&hidden)?.f_softmax(-1, Kind::Float)?.f_matmul(&values)?
    } else if let Some([context_keys, context_values]) = pass.contexts.split_off_first() {
        let own = queries.f_mul(&keys)?.f_sum_dim_intlist(3, true, Kind::Float)?;
        let weights = Tensor::f_cat(&[own, scores(context_keys)?], 3)?.f_softmax(-1, Kind::Float)?;
        let of_context = weights.f_narrow(3, 1, context_keys.size()[2])?.f_matmul(context_values)?;
        of_context.f_addcmul(&weights.f_narrow(3, 0, 1)?, &values)?
    } else {
        let mixed = scores(&keys)?.f_softmax(-1, Kind::Float)?.f_matmul(&values)?;
        pass.new_contexts.push([keys, values]);
        mixed
    };
    mixed.f_transpose(1, 2)?.f_flatten(2, 3)?.f_unsqueeze(2)
}
