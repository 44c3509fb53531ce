//! Operations that only move values about.

use std::ops::Range;

use super::lanes::Buffer;
use super::tape::{Shape, Tape};
use crate::backend::Rows;

/// A run of places that goes from an input to the output. Each end is a token and a first place.
#[derive(Clone, Copy)]
struct Move {
    input: Rows,
    from: [usize; 2],
    to: [usize; 2],
    places: usize,
}

pub fn first_token(tape: &mut Tape, input: Rows) -> Rows {
    let places = tape[input].shape.width;
    rearrange(tape, [1, places], vec![Move { input, from: [0, 0], to: [0, 0], places }])
}

pub fn split_heads(tape: &mut Tape, input: Rows, heads: usize) -> Rows {
    let width = tape[input].shape.width;
    let places = width / heads;
    let head = |head| Move { input, from: [0, head * places], to: [head, head * places], places };
    rearrange(tape, [heads, width], (0..heads).map(head).collect())
}

pub fn join_heads(tape: &mut Tape, input: Rows) -> Rows {
    let Shape { tokens: heads, width, .. } = tape[input].shape;
    let places = width / heads;
    let head = |head| Move { input, from: [head, head * places], to: [0, head * places], places };
    rearrange(tape, [1, width], (0..heads).map(head).collect())
}

pub fn reshape(tape: &mut Tape, input: Rows, tokens: usize) -> Rows {
    let shape = tape[input].shape;
    let (size, runs) = (shape.tokens * shape.width, shape.tokens.max(tokens));
    let (width, places) = (size / tokens, size / runs);
    let start = |run: usize, width: usize| [run * places / width, run * places % width];
    let run = |run| Move { input, from: start(run, shape.width), to: start(run, width), places };
    rearrange(tape, [tokens, width], (0..runs).map(run).collect())
}

pub fn splice(tape: &mut Tape, pieces: &[(Rows, Range<usize>)]) -> Rows {
    let (mut moves, mut width) = (Vec::new(), 0);
    for (input, places) in pieces {
        moves.push(Move { input: *input, from: [0, places.start], to: [0, width], places: places.len() });
        width += places.len();
    }
    rearrange(tape, [1, width], moves)
}

/// The floats of a run in each group of rows.
fn runs(shape: Shape, lanes: usize, [token, first]: [usize; 2], places: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..shape.groups).map(move |group| ((group * shape.tokens + token) * shape.stride() + first) * lanes);
    starts.map(move |start| start..start + places * lanes)
}

/// Room for a value that is zero wherever these moves do not reach.
fn background(tape: &mut Tape, shape: Shape, moves: &[Move]) -> Buffer {
    let reached: usize = moves.iter().map(|it| it.places).sum();
    if reached == shape.tokens * shape.width { tape.buffer(shape) } else { tape.zeros(shape) }
}

/// No two moves share a source or a destination.
fn rearrange(tape: &mut Tape, [tokens, width]: [usize; 2], moves: Vec<Move>) -> Rows {
    let (output, lanes) = (Shape { groups: tape[moves[0].input].shape.groups, tokens, width }, tape.lanes);
    let ends = move |input: Shape, it: &Move| {
        runs(input, lanes, it.from, it.places).zip(runs(output, lanes, it.to, it.places))
    };
    let mut y = background(tape, output, &moves);
    for it in &moves {
        let input = &tape[it.input];
        ends(input.shape, it).for_each(|(from, to)| y[to].copy_from_slice(&input.values[from]));
    }
    tape.record(output, y, move |tape, _, dy| {
        for moves in moves.chunk_by(|a, b| a.input.0 == b.input.0) {
            let (input, shape) = (moves[0].input, tape[moves[0].input].shape);
            if tape.needs_gradient(input) {
                let mut dx = background(tape, shape, moves);
                moves.iter().flat_map(|it| ends(shape, it)).for_each(|(from, to)| dx[from].copy_from_slice(&dy[to]));
                tape.give_gradient(input, dx);
            }
        }
        tape.recycle(dy);
    })
}
