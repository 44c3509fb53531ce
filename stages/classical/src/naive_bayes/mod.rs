//! The naive Bayes stages, which take the inputs to be independent within a class.

mod bernoulli;
mod counts;
mod gaussian;

pub use bernoulli::BernoulliNb;
pub use counts::{ComplementNb, MultinomialNb};
pub use gaussian::GaussianNb;
