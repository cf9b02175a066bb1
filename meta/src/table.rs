//! An ordered map that writes every change through to the disk.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardstorm_platform::Disk;

pub(crate) struct Table<K, V> {
    name: &'static str,
    disk: Arc<dyn Disk>,
    rows: BTreeMap<K, V>,
}

impl<K, V> Table<K, V>
where
    K: Ord + Debug + Serialize + DeserializeOwned,
    V: Serialize + DeserializeOwned,
{
    /// Reads back what an earlier process wrote under this name.
    pub(crate) fn open(disk: &Arc<dyn Disk>, name: &'static str) -> Self {
        let stored = disk.scan(&format!("{name}/"));
        let decode = |bytes: &Vec<u8>| postcard::from_bytes(bytes).expect("this table wrote it");
        Self { name, disk: disk.clone(), rows: stored.iter().map(decode).collect() }
    }

    fn path(&self, key: &K) -> String {
        format!("{}/{key:?}", self.name)
    }

    fn store(&self, key: &K, value: &V) {
        let bytes = postcard::to_allocvec(&(key, value)).expect("plain data encodes");
        self.disk.put(&self.path(key), bytes);
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.store(&key, &value);
        self.rows.insert(key, value);
    }

    pub(crate) fn update<T>(&mut self, key: &K, change: impl FnOnce(&mut V) -> T) -> Option<T> {
        let result = change(self.rows.get_mut(key)?);
        self.store(key, &self.rows[key]);
        Some(result)
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.disk.delete(&self.path(key));
        self.rows.remove(key)
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;
    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

/// A durable number that starts at 0.
pub(crate) struct Counter(Table<(), u64>);

impl Counter {
    pub(crate) fn open(disk: &Arc<dyn Disk>, name: &'static str) -> Self {
        Self(Table::open(disk, name))
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.get(&()).copied().unwrap_or(0)
    }

    pub(crate) fn increment(&mut self) -> u64 {
        self.0.insert((), self.get() + 1);
        self.get()
    }
}
