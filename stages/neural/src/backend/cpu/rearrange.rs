//! Operations that only move values about.

use std::ops::Range;

use super::tape::{Shape, Tape};
use crate::backend::Rows;

/// Some places of a token of the input, which go to the same places of a token of the output.
struct Move {
    from: usize,
    to: usize,
    places: Range<usize>,
}

pub fn first_token(tape: &mut Tape, x: Rows) -> Rows {
    rearrange(tape, x, 1, vec![Move { from: 0, to: 0, places: 0..tape[x].shape.width }])
}

pub fn split_heads(tape: &mut Tape, x: Rows, heads: usize) -> Rows {
    let moves = slices(tape[x].shape.width, heads).map(|(to, places)| Move { from: 0, to, places });
    rearrange(tape, x, heads, moves.collect())
}

pub fn join_heads(tape: &mut Tape, x: Rows) -> Rows {
    let Shape { tokens, width, .. } = tape[x].shape;
    rearrange(tape, x, 1, slices(width, tokens).map(|(from, places)| Move { from, to: 0, places }).collect())
}

fn slices(width: usize, heads: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (0..heads).map(move |head| (head, head * width / heads..(head + 1) * width / heads))
}

/// What no move reaches is zero. No two moves share a source or a destination.
fn rearrange(tape: &mut Tape, x: Rows, tokens: usize, moves: Vec<Move>) -> Rows {
    let (input, lanes) = (tape[x].shape, tape.lanes);
    let output = Shape { tokens, ..input };
    let each_move = move |copy: &mut dyn FnMut(Range<usize>, Range<usize>)| {
        for group in 0..input.groups {
            for Move { from, to, places } in &moves {
                let floats = |shape: Shape, token: usize| {
                    let start = (group * shape.tokens + token) * shape.stride();
                    (start + places.start) * lanes..(start + places.end) * lanes
                };
                copy(floats(input, *from), floats(output, *to));
            }
        }
    };
    let mut y = tape.zeros(output);
    each_move(&mut |from, to| y[to].copy_from_slice(&tape[x].values[from]));
    tape.record(output, y, move |tape, _, dy| {
        let mut dx = tape.zeros(input);
        each_move(&mut |from, to| dx[from].copy_from_slice(&dy[to]));
        tape.recycle(dy);
        tape.give_gradient(x, dx);
    })
}
