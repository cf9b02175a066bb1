//! Writes each `[[collection]]`.

use shardstorm_scenarios::quoted;
use shardstorm_scenarios::schedule::{VectorIndex, segment_list};
use shardstorm_scenarios::syntax::{list, size, text};
use shardstorm_types::{Bytes, ResourceGroup};

use super::Composer;
use crate::Refusal;
use crate::config::{MMAP_ALL, MMAP_INDEX, MMAP_SCALARS};
use crate::description::{Described, Field, Index, PLACEHOLDER};
use crate::facts::Group;
use crate::layout::{Collection, Layout};

const UNDESCRIBED: &str = "undescribed";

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
        let keys = [
            ("mmap", flag(MMAP_INDEX)),
            ("mmap_vectors", flag(MMAP_ALL).filter(|all| all == "true")),
            ("mmap_scalars", flag(MMAP_SCALARS)),
        ];
        for (key, value) in keys.into_iter().filter(|(key, _)| !is_written(key)) {
            if let Some(value) = value {
                self.line(&format!("{key} = {value}"));
            }
        }
        self.inputs.not_modelled.retain(|what| !what.contains(MMAP_SCALARS));
    }

    /// The collections that are sized by their rows. One whose segments are listed with their rows and no
    /// sizes becomes one of them, if its vectors are known.
    pub(super) fn describe(&mut self, layout: &mut Layout) -> Refusal<Vec<Described>> {
        let (data, mut all) = (&self.options.data, self.facts.catalogue.collections()?);
        let listed = std::mem::take(&mut layout.collections);
        let is_sized = |own: &Collection| own.segments.iter().all(|(size, _)| size.is_some());
        let names_vectors = data.rows.is_some()
            || data.dim.is_some()
            || (listed.is_empty() && data.index.is_some());
        if all.is_empty() && names_vectors && listed.len() <= 1 && !listed.iter().any(is_sized) {
            all.push(Described::default());
        }
        let is_one_pair = listed.len() == 1 && all.len() == 1;
        for each in listed {
            let is_it = |own: &Described| match &own.id {
                Some(id) if !each.id.is_empty() => {
                    *id == each.id || own.name.as_ref() == Some(&each.id)
                }
                _ => is_one_pair || own.name.as_ref() == Some(&each.name),
            };
            match all.iter().position(is_it) {
                Some(place) if !is_sized(&each) => {
                    let own = &mut all[place];
                    // A load that is stuck lists only some of the segments.
                    (own.rows, own.replicas) = (each.rows.max(own.rows), Some(each.replicas));
                    own.shards = own.shards.or(each.shards);
                }
                place => {
                    let shards = place.and_then(|place| all.remove(place).shards);
                    layout.collections.push(Collection { shards: each.shards.or(shards), ..each });
                }
            }
        }
        if !layout.collections.is_empty() {
            if names_vectors && all.is_empty() {
                self.inputs.notes.push("the files list the segments, so --rows is not used; nor is --replicas, if they place them".to_owned());
            }
            for own in all.extract_if(.., |own| own.rows.is_none()) {
                self.inputs.notes.push(format!(
                    "no file lists the segments of {}, so it is left out",
                    quoted(own.name())
                ));
            }
        }
        let wins = all.len() == 1;
        for (own, number) in all.iter_mut().zip(1..) {
            let measured = own.rows.is_some() && data.rows.is_none() && own.lacking().is_empty();
            own.add(data, wins);
            own.replicas = own.replicas.or(self.facts.configured_replicas());
            own.name = own.name.take().or((!wins).then(|| format!("collection-{number}")));
            self.inputs
                .measured
                .extend(measured.then(|| format!("collection.{}.rows", own.name())));
            let is_float = |field: &&mut Field| {
                field.vector_type.as_ref().is_none_or(|kind| kind.contains("float"))
            };
            let indexes =
                own.fields.iter_mut().filter(is_float).filter_map(|field| field.index.as_mut());
            for index in indexes.filter(|index| index.name.parse() == Ok(VectorIndex::Autoindex)) {
                if let Some(built) = self.facts.catalogue.auto_index.clone() {
                    *index =
                        Index { metric: index.metric.take().or(built.metric.clone()), ..built };
                }
            }
        }
        Ok(all)
    }

    /// What each QueryNode uses by `kubectl top`, unless the cluster itself has said.
    pub(super) fn usage(&self) -> Vec<Bytes> {
        let pods = self
            .facts
            .listed_pods
            .values()
            .filter(|pod| !pod.is_streaming && self.facts.nodes.is_empty());
        pods.filter_map(|pod| pod.usage).collect()
    }

    /// Where the cluster has resource groups, each collection must say which hold its replicas.
    fn resource_groups(&mut self, listed: &[ResourceGroup], replicas: u32, groups: &[Group]) {
        let mut known: Vec<_> =
            groups.iter().filter(|own| !own.is_streaming).map(|own| &own.resource_group).collect();
        known.dedup();
        let is_usable = |named: &&[ResourceGroup]| {
            !named.is_empty() && named.iter().all(|own| known.contains(&own))
        };
        let found = [listed, &self.facts.load_groups].into_iter().find(is_usable);
        if found.map_or(known.iter().any(|own| own.is_default()), |named| {
            named.iter().all(ResourceGroup::is_default)
        }) {
            return;
        }
        let named = found.map_or_else(|| known.into_iter().cloned().collect(), <[_]>::to_vec);
        let names = ResourceGroup::of_replicas(&named, replicas)
            .into_iter()
            .map(|own| text(&own.to_string()));
        let label = if found.is_some() { "" } else { " # assumed" };
        self.inputs
            .assumed
            .extend(found.is_none().then(|| "collection.resource_groups".to_owned()));
        self.line(&format!("resource_groups = {}{label}", list(names)));
    }

    pub(super) fn collections(
        &mut self,
        listed: &[Collection],
        described: &[Described],
        groups: &[Group],
    ) {
        for each in described {
            let table = each.table(&mut self.inputs);
            self.out += &format!("\n{table}");
            self.resource_groups(&[], each.replicas.unwrap_or(1), groups);
            let maps_index = each.is_mapped
                || each.fields.iter().filter_map(|own| own.index.as_ref()).any(|own| own.is_mapped);
            let own = [
                ("mmap", maps_index),
                ("mmap_vectors", each.is_mapped),
                ("mmap_scalars", each.is_mapped),
            ];
            own.iter()
                .filter(|(_, is_on)| *is_on)
                .for_each(|(key, _)| self.line(&format!("{key} = true")));
            self.vector_settings(|key| own.contains(&(key, true)));
        }
        if !self.usage().is_empty() {
            self.rest_of_usage(listed, described, groups);
        } else if listed.is_empty() && described.is_empty() {
            self.collections_of_base(groups);
        }
        listed.iter().for_each(|each| self.listed(each, groups));
    }

    /// What the QueryNodes use beyond the known collections is taken for more data. Unlike a fixed cost,
    /// that has to move when a node is lost, which is the safe side.
    fn rest_of_usage(&mut self, listed: &[Collection], described: &[Described], groups: &[Group]) {
        const LEAST_SHARE: f64 = 0.1;
        let usage = self.usage();
        let of_listed = listed.iter().map(|own| {
            let sizes = own.segments.iter().map(|(size, _)| *size).sum::<Option<Bytes>>();
            Some(sizes?.scaled(own.resident_fraction * f64::from(own.replicas)))
        });
        let of_described = described.iter().map(|own| {
            own.lacking()
                .is_empty()
                .then(|| own.memory(self.version).scaled(own.replicas.unwrap_or(1).into()))
        });
        let Some(known) = of_listed.chain(of_described).sum::<Option<Bytes>>() else { return };
        let all: Bytes = usage.iter().copied().sum();
        let rest = all.saturating_sub(
            known + self.defaults.cluster.machine.base_memory.scaled(usage.len() as f64),
        );
        if known > Bytes::ZERO && rest < all.scaled(LEAST_SHARE) {
            return;
        }
        let of_others = listed
            .iter()
            .map(|own| own.replicas)
            .chain(described.iter().filter_map(|own| own.replicas))
            .max();
        let replicas = of_others
            .or(self.options.data.replicas)
            .or(self.facts.configured_replicas())
            .unwrap_or(1);
        let bytes = rest.scaled(1.0 / f64::from(replicas)).max(Bytes::mib(1));
        let segments = bytes.0.div_ceil(Bytes::gib(1).0).max(usage.len() as u64 * 4);
        self.inputs.notes.push(format!(
            "the QueryNodes use {rest} that no file accounts for, which is taken for a collection; \
             `kubectl top` counts some page cache too"
        ));
        self.inputs.assumed.insert(format!("collection.{UNDESCRIBED}"));
        self.line(&format!(
            "\n# Assumed: what the nodes use beyond any other collection.\n[[collection]]\nname = \"{UNDESCRIBED}\"\n\
             shards = 1\nreplicas = {replicas}\nsegments = {segments}\nsegment_size = {}",
            size(Bytes::mib((bytes.0 / segments).div_ceil(1 << 20)))
        ));
        self.resource_groups(&[], replicas, groups);
    }

    fn collections_of_base(&mut self, groups: &[Group]) {
        for table in &self.base.written_tables("collection") {
            let has = |wanted: &str| table.iter().any(|(key, _)| key == wanted);
            self.line("\n# No file lists the segments, so this is the base's.");
            // What a user's own base says of its collection stands.
            let is_stated = has("replicas") && !self.base.is_built_in();
            let replicas = self
                .options
                .data
                .replicas
                .or(self.facts.configured_replicas().filter(|_| !is_stated));
            let replicas = replicas.or((self.is_standalone && !is_stated).then_some(1));
            self.table_of_base("collection", table, |key| {
                key != "placeholder" && (key != "replicas" || replicas.is_none())
            });
            if let Some(replicas) = replicas {
                self.line(&format!("replicas = {replicas}"));
            }
            if !has("resource_groups") {
                self.resource_groups(
                    &[],
                    replicas.unwrap_or(self.defaults.collections[0].replicas),
                    groups,
                );
            }
            // A base that someone wrote describes their data, and a built-in one does not.
            if self.base.is_built_in() || has("placeholder") {
                self.line(PLACEHOLDER);
                let note = "the collection is a placeholder, so `plan` refuses it; describe it with --rows, --dim and --index";
                self.inputs.notes.push(note.to_owned());
            }
            if has("rows") {
                self.vector_settings(has);
            } else if !has("resident_fraction") && !has("mmap") {
                self.mmap();
            }
        }
        self.take_from_base("collection");
    }

    fn listed(&mut self, each: &Collection, groups: &[Group]) {
        let Collection { name, replicas, .. } = each;
        self.line(&format!("\n[[collection]]\nname = {}\nreplicas = {replicas}", text(name)));
        match each.shards.or(self.options.data.shards) {
            Some(shards) => self.line(&format!("shards = {shards}")),
            None => {
                self.line("shards = 1 # assumed");
                self.inputs.assumed.insert(format!("collection.{name}.shards"));
            }
        }
        self.resource_groups(&each.resource_groups, *replicas, groups);
        if !each.replica_nodes.is_empty() {
            self.line(&format!("replica_nodes = {:?}", each.replica_nodes));
        }
        match each.resident_fraction {
            1.0 => self.mmap(),
            share => self.line(&format!("resident_fraction = {share:.4}")),
        }
        let sized = each.segments.iter().map(|(size, place)| Some(((*size)?, place)));
        let Some(sized) = sized.collect::<Option<Vec<_>>>() else {
            self.line(&format!("segments = {}\n{PLACEHOLDER}", each.segments.len()));
            self.inputs.assumed.insert(format!("collection.{name}.segment_size"));
            let rows = each.rows.map(|rows| format!(", which has {rows} rows")).unwrap_or_default();
            return self.inputs.notes.push(format!(
                "no file gives the sizes of {name}{rows}, so `plan` refuses it; \
                 add /_qn/segments, --bytes-per-row, or --dim and --index"
            ));
        };
        self.line(&format!("segment_list = {}", segment_list(sized.into_iter())));
        if each.is_rough {
            self.inputs.assumed.insert(format!("collection.{name}"));
            self.inputs.notes.push(format!("{name} is sized by what DataCoord stores; for what a node holds, add /_qn/segments or --bytes-per-row"));
        } else {
            self.inputs.measured.insert(format!("collection.{name}"));
        }
        let note = "the files do not name the indexes, which are taken to be in memory; if they are on disk, add --index DISKANN".to_owned();
        if each.has_unnamed_indexes && !self.inputs.notes.contains(&note) {
            self.inputs.notes.push(note);
        }
    }
}
