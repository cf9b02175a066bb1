//! One file for each command. A struct's comments are its `--help`.

pub(crate) mod compare;
pub(crate) mod list;
pub(crate) mod run;
pub(crate) mod show;
pub(crate) mod validate;
