//! A host's disk.

use std::collections::BTreeMap;

use parking_lot::Mutex;

/// A key-value store that survives the process. Each write is durable when it returns.
pub trait Disk: Send + Sync {
    fn put(&self, key: &str, value: Vec<u8>);
    fn delete(&self, key: &str);
    /// The values whose keys start with `prefix`, in key order.
    fn scan(&self, prefix: &str) -> Vec<Vec<u8>>;
}

/// A disk that lasts as long as whoever holds it.
#[derive(Default)]
pub struct MemoryDisk(Mutex<BTreeMap<String, Vec<u8>>>);

impl MemoryDisk {
    pub fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        self.0.lock().clone()
    }
}

impl Disk for MemoryDisk {
    fn put(&self, key: &str, value: Vec<u8>) {
        self.0.lock().insert(key.to_owned(), value);
    }

    fn delete(&self, key: &str) {
        self.0.lock().remove(key);
    }

    fn scan(&self, prefix: &str) -> Vec<Vec<u8>> {
        let files = self.0.lock();
        let from_prefix = files.range(prefix.to_owned()..);
        from_prefix.take_while(|(key, _)| key.starts_with(prefix)).map(|(_, v)| v.clone()).collect()
    }
}
