mod measurements;
pub use measurements::{Figure, Figures, Reads, Verdict};
