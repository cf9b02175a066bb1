//! Writes each `[[collection]]`.

use shardstorm_scenarios::schedule::segment_list;
use shardstorm_scenarios::syntax::{size, text};
use shardstorm_types::Bytes;

use super::Composer;
use crate::config::{MAX_SEGMENT_SIZE, MMAP_ALL, MMAP_INDEX, MMAP_SCALARS, MMAP_VECTORS};
use crate::layout::Collection;

impl Composer<'_> {
    fn setting(&self, key: &str) -> Option<&str> {
        self.facts.settings.get(key).map(|(_, value)| value.as_str())
    }

    fn is_mapped(&self, key: &str) -> Option<bool> {
        let all = (self.setting(MMAP_ALL) == Some("true")).then_some(true);
        all.or(self.setting(key).and_then(|value| value.parse().ok()))
    }

    /// For segments whose sizes do not tell how much of them is the index.
    fn mmap(&mut self) {
        if self.is_mapped(MMAP_INDEX) == Some(true) {
            self.comment(
                "Vector indexes are mapped from disk. \
                 `plan` needs the share that must stay in memory:",
            );
            self.line("# resident_fraction = 0.5\nmmap = true");
        }
    }

    /// What Milvus's settings mean for a collection that is described by its vectors.
    fn vector_settings(&mut self, is_written: impl Fn(&str) -> bool) {
        let flag = |key| self.is_mapped(key).map(|flag| flag.to_string());
        let most = self.setting(MAX_SEGMENT_SIZE).and_then(|mib| mib.parse().ok());
        let keys = [
            ("mmap", flag(MMAP_INDEX)),
            ("mmap_vectors", flag(MMAP_VECTORS)),
            ("mmap_scalars", flag(MMAP_SCALARS)),
            ("max_segment_size", most.map(|mib| size(Bytes::mib(1).scaled(mib)))),
        ];
        for (key, value) in keys.into_iter().filter(|(key, _)| !is_written(key)) {
            if let Some(value) = value {
                self.line(&format!("{key} = {value}"));
            }
        }
        self.not_modelled
            .retain(|what| !what.contains(MMAP_VECTORS) && !what.contains(MMAP_SCALARS));
    }

    pub(super) fn collections(&mut self, collections: &[Collection]) {
        const PLACEHOLDER: &str =
            "placeholder = true # Describe the real data, and then delete this line.";
        if let Some(data) = self.options.data.as_ref().filter(|_| collections.is_empty()) {
            self.out += &format!("\n{}", data.table());
            self.vector_settings(|_| false);
        } else if collections.is_empty() {
            for table in &self.base.written_tables("collection") {
                let has = |wanted: &str| table.iter().any(|(key, _)| key == wanted);
                self.line("\n# No file lists the segments, so this is the base's.");
                // What a user's own base says of its collection stands.
                let is_stated = has("replicas") && !self.base.is_built_in();
                let replicas = self.facts.configured_replicas().filter(|_| !is_stated);
                self.table_of_base("collection", table, |key| {
                    key != "placeholder" && (key != "replicas" || replicas.is_none())
                });
                if let Some(replicas) = replicas {
                    self.line(&format!("replicas = {replicas}"));
                }
                // A base that someone wrote describes their data, and a built-in one does not.
                if self.base.is_built_in() || has("placeholder") {
                    self.line(PLACEHOLDER);
                    self.notes.push(
                        "the collection is a placeholder, so `plan` refuses it; \
                         describe it with --rows, --dim and --index"
                            .to_owned(),
                    );
                }
                if has("rows") {
                    self.vector_settings(has);
                } else if !has("resident_fraction") && !has("mmap") {
                    self.mmap();
                }
            }
            self.take_from_base("collection");
        } else if self.options.data.is_some() {
            self.notes.push("the files list the segments, so --rows is not used; nor is --replicas, if they place them".to_owned());
        }
        for each in collections {
            let Collection { name, replicas, .. } = each;
            self.line(&format!("\n[[collection]]\nname = {}\nreplicas = {replicas}", text(name)));
            if let Some(shards) = each.shards {
                self.line(&format!("shards = {shards}"));
            } else {
                self.line(&format!("shards = {} # assumed", self.defaults.collections[0].shards));
                self.assumed.insert(format!("collection.{name}.shards"));
            }
            if !each.replica_nodes.is_empty() {
                self.line(&format!("replica_nodes = {:?}", each.replica_nodes));
            }
            self.mmap();
            let sized = each.segments.iter().map(|(size, place)| Some(((*size)?, place)));
            match sized.collect::<Option<Vec<_>>>() {
                Some(sized) => {
                    self.line(&format!("segment_list = {}", segment_list(sized.into_iter())));
                    self.measured.insert(format!("collection.{name}"));
                }
                None => {
                    self.line(&format!("segments = {}\n{PLACEHOLDER}", each.segments.len()));
                    self.assumed.insert(format!("collection.{name}.segment_size"));
                    self.notes.push(format!(
                        "no file gives the sizes of {name}, so `plan` refuses it; \
                         add /_qn/segments or --bytes-per-row"
                    ));
                }
            }
        }
    }
}
