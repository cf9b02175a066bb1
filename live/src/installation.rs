//! The folder that `scripts/setup-milvus` fills, and the namespaces in which its programs run.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The hidden command that runs [`serve_agent`](crate::serve_agent).
pub const AGENT_COMMAND: &str = "milvus-agent";

/// Within the folder.
pub(crate) const MILVUS: &str = "milvus/milvus";
pub(crate) const ETCD: &str = "tools/bin/etcd";
pub(crate) const MINIO: &str = "tools/bin/minio";
pub(crate) const KCAT: &str = "tools/bin/kcat";

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("`{folder}` has no `{program}`; `scripts/setup-milvus DIR` fills such a folder")]
    Incomplete { folder: PathBuf, program: &'static str },
    #[error(
        "Milvus listens on every interface, so it runs only in a network namespace of its own, and `unshare` cannot make one here: {0}"
    )]
    NoNamespace(String),
}

#[derive(Clone, Debug)]
pub struct Installation {
    folder: PathBuf,
    /// A build of shardstorm, to run as the agent.
    agent: PathBuf,
}

impl Installation {
    pub fn open(folder: &Path, agent: &Path) -> Result<Self, Unusable> {
        let missing =
            [MILVUS, ETCD, MINIO, KCAT].into_iter().find(|own| !folder.join(own).is_file());
        if let Some(program) = missing {
            return Err(Unusable::Incomplete { folder: folder.to_owned(), program });
        }
        let refused = |error: io::Error| Unusable::NoNamespace(error.to_string());
        let tried = in_namespaces().arg("true").output().map_err(refused)?;
        if !tried.status.success() {
            let said = String::from_utf8_lossy(&tried.stderr);
            return Err(Unusable::NoNamespace(said.trim().to_owned()));
        }
        Ok(Self { folder: folder.to_owned(), agent: agent.to_owned() })
    }

    /// The agent finds the programs in its working folder.
    pub(crate) fn agent(&self) -> Command {
        let mut command = in_namespaces();
        command.arg(&self.agent).arg(AGENT_COMMAND).current_dir(&self.folder);
        command
    }
}

/// The user namespace is what lets a user who is not root make the others.
fn in_namespaces() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--net", "--ipc", "--pid", "--mount-proc"]);
    // Ctrl-C at the terminal is for the rig, and must not look like a fault.
    command.args(["--fork", "--kill-child"]).process_group(0);
    command
}
