//! The classical models, through the interface that the engine uses.

mod logistic_regression;
mod scikit_learn;
mod simple_models;
mod support;
mod svm;
mod trees;
