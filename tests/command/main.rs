//! The command as a user or a script meets it: what it prints, writes and exits with.

mod advice;
mod built_in;
mod cases;
mod diagnoses;
mod empty_passes;
mod engines;
mod expectations;
mod explanations;
mod formats;
mod lost_files;
mod manual;
mod nights;
mod plans;
mod readers;
#[cfg(target_os = "linux")]
mod real_milvus;
mod releases;
mod secrets;
mod signals;
mod sweeps;
mod test_dir;
mod verdicts;
