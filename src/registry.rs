//! Every kind of stage that pipelines can name.

use std::sync::LazyLock;

use foldwise_api::Kind;

pub static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    [
        foldwise_data::KINDS,
        foldwise_classical::KINDS,
        foldwise_neural::KINDS,
        foldwise_command::KINDS,
        foldwise_search::KINDS,
        foldwise_analysis::KINDS,
        foldwise_report::KINDS,
    ]
    .concat()
});
