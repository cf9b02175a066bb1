//! Milvus's version numbers, and the releases whose source has been read.

use std::fmt;
use std::str::FromStr;

/// The number of one release, such as 2.6.15.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReleaseNumber(pub u16, pub u16, pub u16);

/// The first and the last release that has been read of each line, with all between them.
const READ: [(ReleaseNumber, ReleaseNumber); 5] = [
    (ReleaseNumber(2, 3, 5), ReleaseNumber(2, 3, 5)),
    (ReleaseNumber(2, 4, 18), ReleaseNumber(2, 4, 18)),
    (ReleaseNumber(2, 5, 27), ReleaseNumber(2, 5, 27)),
    (ReleaseNumber(2, 6, 0), ReleaseNumber(2, 6, 20)),
    (ReleaseNumber(3, 0, 0), ReleaseNumber(3, 0, 0)),
];

impl ReleaseNumber {
    fn line(self) -> (u16, u16) {
        (self.0, self.1)
    }

    /// A release of its own line is always nearer than one of another.
    fn nearest_known(self) -> Self {
        let not_older = READ.into_iter().find(|(first, _)| first.line() >= self.line());
        let (first, last) = not_older.unwrap_or(READ[READ.len() - 1]);
        self.clamp(first, last)
    }
}

impl fmt::Display for ReleaseNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// A version of Milvus, as a user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MilvusVersion {
    /// As in `2.6`: the newest known release of that line.
    Line(u16, u16),
    Release(ReleaseNumber),
    /// The newest known release, and the pull requests that have been merged since.
    Master,
}

impl Default for MilvusVersion {
    fn default() -> Self {
        Self::Line(2, 6)
    }
}

impl MilvusVersion {
    /// Every known release, oldest first.
    pub fn known() -> impl Iterator<Item = Self> {
        READ.into_iter().flat_map(|(ReleaseNumber(major, minor, first), last)| {
            (first..=last.2).map(move |patch| Self::Release(ReleaseNumber(major, minor, patch)))
        })
    }

    /// As in `2.3.5, 2.6.0 to 2.6.20 and 3.0.0`.
    pub fn known_in_brief() -> String {
        let [older @ .., newest] = READ.map(|(first, last)| match first == last {
            true => first.to_string(),
            false => format!("{first} to {last}"),
        });
        format!("{} and {newest}", older.join(", "))
    }

    /// The known release that stands for it, or master.
    pub fn modelled(self) -> Self {
        match self {
            Self::Line(major, minor) => {
                Self::Release(ReleaseNumber(major, minor, u16::MAX).nearest_known())
            }
            Self::Release(number) => Self::Release(number.nearest_known()),
            Self::Master => self,
        }
    }

    /// What a result must say if another release stands in for this one.
    pub fn notice(self) -> Option<String> {
        let is_known = match self {
            Self::Line(major, minor) => READ.iter().any(|(own, _)| own.line() == (major, minor)),
            _ => self == self.modelled(),
        };
        let nearest = self.modelled();
        (!is_known).then(|| {
            format!("Milvus {self} is not known, so the nearest known release, {nearest}, is used")
        })
    }
}

impl fmt::Display for MilvusVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(major, minor) => write!(f, "{major}.{minor}"),
            Self::Release(number) => number.fmt(f),
            Self::Master => f.write_str("master"),
        }
    }
}

/// A text that is no version of Milvus 2 or 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadVersion;

impl fmt::Display for BadVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the known releases of Milvus are {}", MilvusVersion::known_in_brief())
    }
}

impl std::error::Error for BadVersion {}

impl FromStr for MilvusVersion {
    type Err = BadVersion;

    /// Milvus's own tags begin with a `v`.
    fn from_str(text: &str) -> Result<Self, BadVersion> {
        if text == "master" {
            return Ok(Self::Master);
        }
        let number = |part: &str| {
            part.parse().ok().filter(|number: &u16| number.to_string() == part).ok_or(BadVersion)
        };
        let parts = text.strip_prefix('v').unwrap_or(text).split('.').map(number);
        match parts.collect::<Result<Vec<_>, _>>()?[..] {
            // 2.6 was the last line of Milvus 2, and Milvus 1 had no query cluster.
            [2, (7..), ..] | [0 | 1 | (4..), ..] => Err(BadVersion),
            [major, minor] => Ok(Self::Line(major, minor)),
            [major, minor, patch] => Ok(Self::Release(ReleaseNumber(major, minor, patch))),
            _ => Err(BadVersion),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_takes_the_nearest_known_release_and_says_so() {
        for (text, modelled, says_so) in [
            ("2.6.15", "2.6.15", false),
            ("v2.6.0", "2.6.0", false),
            ("2.6", "2.6.20", false),
            ("2.3", "2.3.5", false),
            ("master", "master", false),
            ("2.6.23", "2.6.20", true),
            ("2.5.0", "2.5.27", true),
            ("2.3.21", "2.3.5", true),
            ("2.2.16", "2.3.5", true),
            ("3.1", "3.0.0", true),
        ] {
            let version: MilvusVersion = text.parse().unwrap();
            assert_eq!(version.modelled().to_string(), modelled);
            assert_eq!(version.notice().is_some_and(|it| it.contains(modelled)), says_so, "{text}");
        }
    }

    #[test]
    fn a_bad_version_is_told_the_known_ones() {
        for text in ["", "2", "2.6.x", "2.6.1.1", "2.+6", "2.06", "2.7.0", "1.1.1", "9.9", "new"] {
            let error = text.parse::<MilvusVersion>().unwrap_err().to_string();
            assert!(error.ends_with("2.3.5, 2.4.18, 2.5.27, 2.6.0 to 2.6.20 and 3.0.0"), "{text}");
        }
    }
}
