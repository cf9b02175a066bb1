//! Reads what `kubectl describe pod` prints, also if it is shortened.

use chrono::DateTime;
use shardstorm_types::{Bytes, MilvusVersion};

use crate::head::LogTime;
use crate::names::{is_milvus, is_neighbour};

/// A container of Milvus's, with how it last ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub pod: Option<String>,
    pub version: Option<MilvusVersion>,
    pub memory_limit: Option<Bytes>,
    pub is_oom_killed: bool,
    pub exit_code: Option<u32>,
    pub ended_at: Option<LogTime>,
    pub restarts: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Description {
    container: Container,
    /// Its image, or else its name.
    identity: Option<String>,
    /// The line that says how it ended, or else its first state. A file with none is no description.
    line: Option<u64>,
    is_in_limits: bool,
}

impl Description {
    /// Returns the container before, with its line, once the next begins.
    pub(crate) fn read(&mut self, text: &str, number: u64) -> Option<(Container, u64)> {
        let (key, value) = text.split_once(':')?;
        let (is_top, key, value) = (!key.starts_with(' '), key.trim(), value.trim());
        let container = &mut self.container;
        match key {
            "Name" if is_top => {
                let ended = self.finish();
                self.container.pod = value.split_whitespace().next().map(str::to_owned);
                return ended;
            }
            "Image" => {
                self.identity = Some(value.to_owned());
                container.version = value.rsplit_once(':').and_then(|(_, tag)| version_in(tag));
            }
            "State" | "Last State" => self.line = self.line.or(Some(number)),
            "Reason" if value == "OOMKilled" => {
                container.is_oom_killed = true;
                self.line = Some(number);
            }
            "Exit Code" if container.exit_code != Some(137) => {
                container.exit_code = value.parse().ok();
            }
            "Finished" if container.ended_at.is_none() => {
                let time = DateTime::parse_from_rfc2822(value).ok();
                container.ended_at = time.map(|time| LogTime(time.timestamp_millis()));
            }
            "Restart Count" => container.restarts = value.parse().ok(),
            "Limits" | "Requests" => self.is_in_limits = key == "Limits",
            "memory" if self.is_in_limits => {
                container.memory_limit =
                    value.parse::<bytesize::ByteSize>().ok().map(|size| Bytes(size.0));
            }
            // Only a container's name is in small letters and has no value.
            _ if value.is_empty()
                && key.starts_with(|letter: char| letter.is_ascii_lowercase()) =>
            {
                let ended = self.finish();
                self.identity = Some(key.to_owned());
                return ended;
            }
            _ => {}
        }
        None
    }

    pub(crate) fn finish(&mut self) -> Option<(Container, u64)> {
        let next = Container { pod: self.container.pod.clone(), ..Container::default() };
        let Self { container, identity, line, .. } =
            std::mem::replace(self, Self { container: next, ..Self::default() });
        let pod = container.pod.as_deref();
        let is_ours = identity
            .as_deref()
            .or(pod)
            .is_none_or(|name| is_milvus(name) && !name.contains("config"));
        let line = line.filter(|_| is_ours && !pod.is_some_and(is_neighbour))?;
        Some((container, line))
    }
}

/// As in `v2.4.4-gpu` or `2.5-20250102-abcdef`.
pub(crate) fn version_in(tag: &str) -> Option<MilvusVersion> {
    tag.split(['-', ' ']).next()?.parse().ok()
}
