//! How large a pipeline may be. `docs/limits.md` lists these.

use super::diagnostics::{Diagnostics, Span};

/// Of a pipeline's files together.
pub const MAX_BYTES: usize = 4 << 20;
pub const MAX_FILES: usize = 100;
/// Of lists and mappings, with aliases written out.
pub const MAX_NESTING: usize = 32;
/// As [`super::yaml::Yaml::size`] counts them. Aliases, `like` and `each` can each multiply them.
pub const MAX_VALUES: usize = 1_000_000;
pub const MAX_WRITTEN_STAGES: usize = 5_000;
/// With copies and variants.
pub const MAX_STAGES: usize = 20_000;
pub const MAX_STAGE_FOLDS: usize = 2_000_000;
/// Stages that each follow the one before.
pub const MAX_CHAIN: usize = 100;
/// Errors, and warnings, that are reported.
pub const MAX_REPORTED: usize = 100;

/// The values that copies of stages have taken so far.
#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    /// Says whether there is room for this many more, and reports the first time that there is not.
    pub fn spend(&mut self, values: usize, span: &Span, diagnostics: &mut Diagnostics) -> bool {
        let had_room = self.has_room();
        self.0 = self.0.saturating_add(values);
        if had_room && !self.has_room() {
            let message = format!("with its copies and variants, the pipeline has more than {MAX_VALUES} values");
            diagnostics.error(span, message, "use fewer values under `each`, or fewer stages with `like`");
        }
        self.has_room()
    }

    pub fn has_room(&self) -> bool {
        self.0 <= MAX_VALUES
    }
}

pub fn chain_is_too_long(span: &Span, diagnostics: &mut Diagnostics) {
    diagnostics.error(span, format!("more than {MAX_CHAIN} stages follow one another here"), "shorten the chain");
}
