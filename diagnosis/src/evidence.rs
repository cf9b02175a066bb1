//! All the signs in the logs, in bounded memory and in the order of their own times.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use shardstorm_logs::{Entry, Item, LogFile, LogTime, ReadError, Role, Visitor};
use shardstorm_types::Bytes;

use crate::recognise::{Meaning, is_in_a_name, meanings};
use crate::release::Clues;
use crate::sign::{Detail, Ids, Kind, Process, Sign};

/// They take some 40 MiB.
const MOST_SIGNS: usize = 160_000;
/// Past this, the signs of further collections share one series for each kind.
const MOST_SERIES: usize = 16_000;
/// Thinning keeps both ends of a pause that is this long, so that no episode is lost.
const PAUSE_MS: i64 = 30_000;

#[derive(Debug, Default)]
pub struct Evidence {
    by_kind: BTreeMap<Kind, Vec<Sign>>,
    pub(crate) files: Vec<LogFile>,
    pub(crate) clues: Clues,
    /// What the banners of QueryNodes give as their memory.
    pub(crate) banner_memory: Option<Bytes>,
    pub(crate) limit_memory: Option<Bytes>,
    pub(crate) roles: BTreeSet<Role>,
    pub(crate) span: Option<(LogTime, LogTime)>,
    pub(crate) lines: u64,
}

struct Collector<P> {
    evidence: Evidence,
    series: BTreeMap<(Kind, Option<u64>), Vec<Sign>>,
    held: usize,
    /// That of the last entry, with its file. Most entries share it.
    process: (usize, Option<String>, Rc<Process>),
    progress: P,
}

impl Evidence {
    /// Takes files and folders, and `-` for standard input. `progress` gets the bytes done and their total.
    pub fn gather(
        paths: &[PathBuf],
        progress: impl FnMut(Bytes, Bytes) -> ControlFlow<()>,
    ) -> Result<Self, ReadError> {
        let mut collector = Collector {
            evidence: Self::default(),
            series: BTreeMap::new(),
            held: 0,
            process: (usize::MAX, None, Rc::default()),
            progress,
        };
        let files = shardstorm_logs::read(paths, &mut collector)?;
        let Collector { mut evidence, series, .. } = collector;
        let tallies = || files.iter().map(|file| file.tally);
        let (first, last) =
            (tallies().filter_map(|own| own.first), tallies().filter_map(|own| own.last));
        evidence.span = first.min().zip(last.max());
        evidence.lines = tallies().map(|own| own.lines).sum();
        evidence.files = files;
        for ((kind, _), signs) in series {
            evidence.by_kind.entry(kind).or_default().extend(signs);
        }
        let end = evidence.end();
        for signs in evidence.by_kind.values_mut() {
            signs.iter_mut().filter(|sign| !sign.is_timed).for_each(|sign| sign.at = end);
            signs.sort_unstable_by_key(|sign| (sign.at, sign.file, sign.line));
        }
        Ok(evidence)
    }

    pub fn is_empty(&self) -> bool {
        self.lines == 0
    }

    /// The files on disk that were read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter_map(|file| file.path.as_deref())
    }

    /// The files with no line of Milvus's, which `import` may know.
    pub(crate) fn other_files(&self) -> impl Iterator<Item = &Path> {
        let others = self.files.iter().filter(|file| file.tally.lines == 0);
        others.filter(|file| !file.name.contains(".log")).filter_map(|file| file.path.as_deref())
    }

    pub(crate) fn of(&self, kind: Kind) -> &[Sign] {
        self.by_kind.get(&kind).map_or(&[], Vec::as_slice)
    }

    /// Those of several kinds, in the order of time.
    pub(crate) fn of_any(&self, kinds: &[Kind]) -> Vec<&Sign> {
        let mut signs: Vec<_> = kinds.iter().flat_map(|&kind| self.of(kind)).collect();
        signs.sort_by_key(|sign| sign.at);
        signs
    }

    /// Those from `from` to `to` seconds after `sign`.
    pub(crate) fn near(&self, kind: Kind, sign: &Sign, from: f64, to: f64) -> &[Sign] {
        let all = self.of(kind);
        let start = all.partition_point(|own| own.seconds_after(sign) < from);
        let end = all.partition_point(|own| own.seconds_after(sign) <= to);
        &all[start..end.max(start)]
    }

    pub(crate) fn after(&self, kind: Kind, sign: &Sign) -> &[Sign] {
        self.near(kind, sign, 0.001, f64::INFINITY)
    }

    pub(crate) fn before(&self, kind: Kind, sign: &Sign) -> &[Sign] {
        self.near(kind, sign, f64::NEG_INFINITY, 0.0)
    }

    pub(crate) fn end(&self) -> LogTime {
        self.span.map_or(LogTime(0), |(_, last)| last)
    }
}

impl<P: FnMut(Bytes, Bytes) -> ControlFlow<()>> Visitor for Collector<P> {
    fn entry(&mut self, file: usize, name: &str, entry: Entry<'_>) {
        let mut process = self.process(file, name, entry.process);
        let evidence = &mut self.evidence;
        let (kind, words, detail) = match entry.item {
            Item::Record(record) => {
                evidence.clues.note(&record);
                let role = process.role;
                return meanings(&record, role, |meaning| {
                    self.add(meaning, record.words, (file, entry.line), entry.time, &process);
                });
            }
            Item::Version(version) => return evidence.clues.state(version),
            Item::TotalMemory(bytes) => {
                if matches!(process.role, Some(Role::QueryNode | Role::Standalone)) {
                    evidence.banner_memory = evidence.banner_memory.max(Some(bytes));
                }
                return;
            }
            Item::Container(container) => {
                if let Some(pod) = &container.pod {
                    process = Rc::new(Process::named(pod));
                    evidence.roles.extend(process.role);
                }
                container.version.into_iter().for_each(|version| evidence.clues.state(version));
                if matches!(process.role, Some(Role::QueryNode | Role::Standalone)) {
                    evidence.limit_memory = evidence.limit_memory.max(container.memory_limit);
                }
                let words = match container.exit_code {
                    _ if container.is_oom_killed => "OOMKilled",
                    Some(137) => "exit code 137",
                    _ => return,
                };
                (Kind::Killed, words, Detail::Container(container.into()))
            }
            Item::Panic => (Kind::Panicked, "panic", Detail::None),
        };
        let meaning = Meaning { kind, ids: Ids::default(), channel: None, detail };
        self.add(meaning, words, (file, entry.line), entry.time, &process);
    }

    fn progress(&mut self, done: Bytes, total: Bytes) -> ControlFlow<()> {
        (self.progress)(done, total)
    }
}

impl Process {
    fn named(name: &str) -> Self {
        let is_plain = name.len() <= 253 && name.chars().all(is_in_a_name);
        Self { pod: is_plain.then(|| name.to_owned()), role: Role::of(name) }
    }
}

impl<P> Collector<P> {
    /// A line's prefix names it, or else its file does.
    fn process(&mut self, file: usize, name: &str, in_prefix: Option<&str>) -> Rc<Process> {
        if (self.process.0, self.process.1.as_deref()) != (file, in_prefix) {
            let own_name = name.rsplit('/').next().unwrap_or(name);
            let of_file =
                Some(own_name.trim_end_matches(".log")).filter(|name| Role::of(name).is_some());
            let process = in_prefix.or(of_file).map(Process::named).unwrap_or_default();
            self.evidence.roles.extend(process.role);
            self.process = (file, in_prefix.map(str::to_owned), Rc::new(process));
        }
        self.process.2.clone()
    }

    fn add(
        &mut self,
        Meaning { kind, ids, channel, detail }: Meaning<'_>,
        words: &'static str,
        (file, line): (usize, u64),
        time: Option<LogTime>,
        process: &Rc<Process>,
    ) {
        let key = (kind, ids.collection);
        let is_full = self.series.len() >= MOST_SERIES && !self.series.contains_key(&key);
        self.series.entry(if is_full { (kind, None) } else { key }).or_default().push(Sign {
            kind,
            at: time.unwrap_or(LogTime(0)),
            is_timed: time.is_some(),
            file,
            line,
            process: process.clone(),
            words,
            ids,
            channel: channel.map(Into::into),
            detail,
            count: 1,
        });
        self.held += 1;
        if self.held >= MOST_SIGNS {
            self.make_room();
        }
    }

    /// The longest series are halved first, so a rare sign is never lost.
    fn make_room(&mut self) {
        while self.held > MOST_SIGNS / 2 {
            let longest = self.series.values().map(Vec::len).max().unwrap_or(0);
            for signs in self.series.values_mut().filter(|signs| signs.len() * 2 > longest) {
                self.held -= signs.len();
                thin(signs);
                self.held += signs.len();
            }
        }
    }
}

/// Drops a third to a half of the signs, and adds their counts to those before them. The first
/// and the last eighth stay whole, since a failure is judged by how it begins and how it ends.
fn thin(signs: &mut Vec<Sign>) {
    signs.sort_by_key(|sign| sign.at);
    let (length, edge) = (signs.len(), signs.len() / 8 + 1);
    let pause_before = |index: usize| signs[index].at.0 - signs[index - 1].at.0 >= PAUSE_MS;
    let mut spared = length / 16;
    let mut is_kept = |index: usize| {
        if index < edge || index + edge >= length || index.is_multiple_of(3) {
            return true;
        }
        let is_at_pause = spared > 0 && (pause_before(index) || pause_before(index + 1));
        spared -= usize::from(is_at_pause);
        is_at_pause
    };
    let keep: Vec<_> = (0..length).map(&mut is_kept).collect();
    let mut kept = Vec::<Sign>::with_capacity(keep.iter().filter(|&&own| own).count());
    for (sign, is_kept) in signs.drain(..).zip(keep) {
        match kept.last_mut() {
            Some(last) if !is_kept => last.count += sign.count,
            _ => kept.push(sign),
        }
    }
    *signs = kept;
}
