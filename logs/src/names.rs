//! What the name of a pod, a container or a file says of the process that wrote a log.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    QueryNode,
    StreamingNode,
    Standalone,
    Coordinator,
    Proxy,
    /// A DataNode or an IndexNode.
    DataNode,
}

/// Their pods have the release's name too, which often has `milvus` in it.
const NEIGHBOURS: [&str; 10] = [
    "etcd",
    "minio",
    "pulsar",
    "kafka",
    "zookeeper",
    "bookie",
    "attu",
    "istio",
    "operator",
    "rustfs",
];

impl Role {
    pub fn holds_segments(self) -> bool {
        matches!(self, Self::QueryNode | Self::StreamingNode | Self::Standalone)
    }

    pub fn of(name: &str) -> Option<Self> {
        let words = [
            ("querynode", Self::QueryNode),
            ("streamingnode", Self::StreamingNode),
            ("milvus-standalone", Self::Standalone),
            ("coord", Self::Coordinator),
            ("milvus-proxy", Self::Proxy),
            ("datanode", Self::DataNode),
            ("indexnode", Self::DataNode),
        ];
        let anywhere = words.into_iter().find(|(word, _)| name.contains(word));
        let starts = [("proxy", Self::Proxy), ("standalone", Self::Standalone)];
        let at_start = || starts.into_iter().find(|(word, _)| name.starts_with(word));
        anywhere.or_else(at_start).map(|(_, role)| role)
    }
}

pub(crate) fn is_neighbour(name: &str) -> bool {
    Role::of(name).is_none() && NEIGHBOURS.iter().any(|word| name.contains(word))
}

pub(crate) fn is_milvus(name: &str) -> bool {
    Role::of(name).is_some() || (name.contains("milvus") && !is_neighbour(name))
}

/// The process that a prefix such as `[pod/NAME/CONTAINER] ` or `NAME | ` names.
pub(crate) fn in_prefix(prefix: &str) -> Option<&str> {
    let words =
        prefix.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter));
    // A name in Kubernetes has at most 253 letters.
    words.filter(|word| word.len() <= 253 && Role::of(word).is_some()).max_by_key(|word| word.len())
}
