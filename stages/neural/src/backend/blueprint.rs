//! The matrices of one fold's network: those that are learned, and those that follow from them.

use std::iter::repeat_n;
use std::ops::Range;

use foldwise_api::Random;
use rand::RngExt;

use super::Dropout;

/// A row-major matrix that all rows of data share: its place in [`Blueprint::matrices`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weights(pub(super) usize);

#[derive(Clone, Copy, Debug)]
pub struct Linear {
    /// A row for each input, and a column for each output.
    pub weights: Weights,
    pub bias: Option<Weights>,
}

#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub gain: Weights,
    pub bias: Weights,
}

#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    pub norm: Norm,
    /// The running mean and variance.
    pub statistics: [Weights; 2],
}

/// A learned matrix's values before training.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    Constant(f32),
    /// Between this bound and its negative.
    Uniform(f32),
    /// 1 or -1, in a matrix with a column for each input. In a row, the inputs of one user's column have one sign.
    SignsByColumn,
}

/// Where a matrix comes from. Those that are not learned are worked out once a step, however many rows it has.
#[derive(Clone, Debug)]
pub enum Source {
    Learned {
        name: String,
        start: Start,
    },
    /// `from · weights + bias`.
    Projected {
        from: Weights,
        layer: Linear,
    },
    /// Some rows of a matrix, which may repeat.
    Picked {
        from: Weights,
        rows: Vec<usize>,
    },
    /// A matrix with a row for each input, times the gate of that input's column.
    Gated {
        from: Weights,
        logits: Weights,
    },
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub rows: usize,
    pub columns: usize,
    pub source: Source,
}

impl Declared {
    pub fn size(&self) -> usize {
        self.rows * self.columns
    }
}

#[derive(Clone, Debug)]
pub struct Blueprint {
    /// How many inputs each of the user's columns has.
    pub widths: Vec<usize>,
    /// For each column, whether its inputs are indicators of levels.
    pub categorical: Vec<bool>,
    /// The inputs of each token. Unless a network changes it, a leading token has none, then each column has one.
    pub tokens: Vec<Range<usize>>,
    pub classes: usize,
    /// Each after those that it follows from.
    pub matrices: Vec<Declared>,
    /// A logit for each column. They are the first parameters.
    pub gates: Option<Weights>,
    /// Whether a stack may pad it to the size of a fold that has other columns.
    pub can_be_padded: bool,
    /// For a network that mixes rows in training, the most that it mixes. See [`Self::group_size`].
    pub group: Option<usize>,
    /// How many training rows the network needs beside a row in order to predict it.
    pub context_rows: usize,
    /// Their inputs, row by row.
    pub context: Vec<f32>,
    /// Parameters that follow a statistic of the batches. Their "gradient" is their distance from it.
    statistics: Vec<Weights>,
    dropouts: u32,
}

impl Blueprint {
    pub fn new(widths: Vec<usize>, classes: usize, gated: bool) -> Self {
        let columns = widths.iter().scan(0, |end, width| Some(std::mem::replace(end, *end + width)..*end));
        let mut blueprint = Self {
            tokens: std::iter::once(0..0).chain(columns).collect(),
            categorical: widths.iter().map(|&width| width > 1).collect(),
            widths,
            classes,
            matrices: Vec::new(),
            gates: None,
            can_be_padded: true,
            group: None,
            context_rows: 0,
            context: Vec::new(),
            statistics: Vec::new(),
            dropouts: 0,
        };
        if gated {
            blueprint.gates = Some(blueprint.learned("gates", 1, blueprint.widths.len(), Start::Constant(0.0)));
        }
        blueprint
    }

    pub fn inputs(&self) -> usize {
        self.widths.iter().sum()
    }

    /// The column of each input.
    pub fn input_columns(&self) -> Vec<usize> {
        self.widths.iter().enumerate().flat_map(|(column, &width)| repeat_n(column, width)).collect()
    }

    pub fn gate_count(&self) -> usize {
        self.gates.map_or(0, |_| self.widths.len())
    }

    /// Whether folds with these two blueprints of one architecture can share a stack.
    pub fn stacks_with(&self, other: &Self) -> bool {
        self.can_be_padded || (self.widths == other.widths && self.categorical == other.categorical)
    }

    /// The rows in each group of a batch but its last. Groups are even, so that none is left with a row or two.
    pub fn group_size(&self, batch: usize) -> Option<usize> {
        self.group.map(|most| batch.div_ceil(batch.div_ceil(most)))
    }

    pub fn is_statistic(&self, weights: Weights) -> bool {
        self.statistics.contains(&weights)
    }

    pub fn learned(&mut self, name: &str, rows: usize, columns: usize, start: Start) -> Weights {
        self.declare(rows, columns, Source::Learned { name: name.to_owned(), start })
    }

    /// A layer with a bias, started as PyTorch starts one.
    pub fn linear(&mut self, name: &str, inputs: usize, outputs: usize) -> Linear {
        self.linear_by_token(name, 1, inputs, outputs)
    }

    /// Such a layer for each token.
    pub fn linear_by_token(&mut self, name: &str, tokens: usize, inputs: usize, outputs: usize) -> Linear {
        let start = Start::Uniform((inputs as f32).sqrt().recip());
        let weights = self.learned(&format!("{name}.weights"), tokens * inputs, outputs, start);
        Linear { weights, bias: Some(self.learned(&format!("{name}.bias"), tokens, outputs, start)) }
    }

    pub fn norm(&mut self, name: &str, width: usize) -> Norm {
        Norm {
            gain: self.learned(&format!("{name}.gain"), 1, width, Start::Constant(1.0)),
            bias: self.learned(&format!("{name}.bias"), 1, width, Start::Constant(0.0)),
        }
    }

    pub fn batch_norm(&mut self, name: &str, width: usize) -> BatchNorm {
        let norm = self.norm(name, width);
        let statistics = [("mean", 0.0), ("variance", 1.0)]
            .map(|(part, start)| self.learned(&format!("{name}.{part}"), 1, width, Start::Constant(start)));
        self.statistics.extend(statistics);
        BatchNorm { norm, statistics }
    }

    /// Dropout with masks of its own. Use it in one operation.
    pub fn dropout(&mut self, rate: f32) -> Dropout {
        self.dropouts += 1;
        Dropout { rate, site: self.dropouts }
    }

    pub fn projected(&mut self, from: Weights, layer: Linear) -> Weights {
        self.declare(self[from].rows, self[layer.weights].columns, Source::Projected { from, layer })
    }

    pub fn picked(&mut self, from: Weights, rows: Vec<usize>) -> Weights {
        self.declare(rows.len(), self[from].columns, Source::Picked { from, rows })
    }

    /// Puts the gates, if there are any, on the matrix that multiplies the inputs. That equals gating the inputs.
    pub fn gated(&mut self, from: Weights) -> Weights {
        let Some(logits) = self.gates else { return from };
        self.declare(self[from].rows, self[from].columns, Source::Gated { from, logits })
    }

    /// The learned matrices with their names. End to end, their values are the parameters.
    pub fn learned_matrices(&self) -> impl Iterator<Item = (Weights, &str)> {
        self.matrices.iter().enumerate().filter_map(|(place, matrix)| match &matrix.source {
            Source::Learned { name, .. } => Some((Weights(place), name.as_str())),
            _ => None,
        })
    }

    pub fn parameter_count(&self) -> usize {
        self.learned_matrices().map(|(weights, _)| self[weights].size()).sum()
    }

    pub fn starting_parameters(&self, random: &mut Random) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(self.parameter_count());
        for matrix in &self.matrices {
            let Source::Learned { start, .. } = matrix.source else { continue };
            match start {
                Start::Constant(value) => parameters.extend(repeat_n(value, matrix.size())),
                Start::Uniform(bound) => {
                    parameters.extend((0..matrix.size()).map(|_| bound * (2.0 * random.random::<f32>() - 1.0)));
                }
                Start::SignsByColumn => {
                    for &width in repeat_n(&self.widths, matrix.rows).flatten() {
                        parameters.extend(repeat_n(if random.random() { 1.0 } else { -1.0 }, width));
                    }
                }
            }
        }
        parameters
    }

    fn declare(&mut self, rows: usize, columns: usize, source: Source) -> Weights {
        self.matrices.push(Declared { rows, columns, source });
        Weights(self.matrices.len() - 1)
    }
}

impl std::ops::Index<Weights> for Blueprint {
    type Output = Declared;

    fn index(&self, weights: Weights) -> &Declared {
        &self.matrices[weights.0]
    }
}
