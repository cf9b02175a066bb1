//! The safety checks. Each sees an event together with the model from just before it.
//!
//! [`shardstorm_types::Check`] says what each one is for. These are their margins, in the times of
//! `timers`:
//!
//! - `released-in-use` protects a replica's serving delegator, which is its newest serviceable one.
//! - `progressing-target-replaced` fires if the number of next's segments in dist reached a new
//!   high less than `NextTargetSurviveTime`, minus one pass of the observer, before the timer
//!   replaced it. A first load that gets the same segments again has lost nothing.
//! - `report-stale` allows three successful pulls that began after the copy's last change.
//! - `stale-read` allows the staleness time. That counts from the delegator's start, or from the
//!   end of a fault between it and the stream, if either is later.
//! - `slow-recovery` allows the recovery time, and `late-detection` the detection time.
//! - `drain-timeout` is `stuck` if for longer than the reaction time nothing kept the data from
//!   moving.
//! - `panic/spin` is a service whose tasks are polled some four million times while the clock
//!   stands still, or a run that emits no event for two minutes of real time.
//!
//! These excuse a replica's outage. Slow or hung loads, slow reads, drains and moves do not.
//!
//! - A repair: the replica is new, or has lost a node that held some of the shard, or the
//!   coordinator has started with no current target. It ends when the shard serves again, or after
//!   the recovery time. Its clock stands still while the collection loads or the nodes are too few.
//!   It starts again after a refused load, a change of nodes, or a fault in the coordinator's way.
//! - `loss`, `reset` or `rpc-error` on a call that its reads make, until two pulls of dist after
//!   the fault.
//! - `partition` or `pause`, likewise. On a connection that has just carried a read, the excuse
//!   begins only at the keep-alive timeout.
//! - `delay`, likewise, but only if a round trip outlasts the dial timeout, or on such a connection
//!   the keep-alive timeout.
//! - A coordinator that cannot name leaders, if the client has not cached the replica's working
//!   delegator.
//! - The handover of a channel, for the reads in flight, if a fault held them up or the old node
//!   died.

mod drains;
mod leases;
mod memory;
mod outage;
mod reads;
mod release;
mod replicas;
mod reports;
mod targets;
mod tasks;

use std::time::Duration;

use shardstorm_types::event::RigEvent;
use shardstorm_types::{Check, Event, Finding, Mechanism, Record, Signature, Subject, Timestamp};

use self::drains::DrainCheck;
use self::leases::LeaseChecks;
use self::memory::{MemoryChecks, check_ledgers};
use self::outage::OutageCheck;
use self::reads::ReadChecks;
use self::release::ReleaseCheck;
use self::replicas::ReplicaCheck;
use self::reports::ReportCheck;
use self::targets::TargetChecks;
use self::tasks::TaskChecks;
pub(crate) use self::tasks::subject_of;
use crate::ShardTime;
use crate::model::ClusterModel;
use crate::touched::Touched;

/// How often the checks that wait for a deadline look at the clock.
const TICK: Duration = Duration::from_millis(500);

/// Keeps the first finding of each signature.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) now: Timestamp,
    pub(crate) found: Vec<Finding>,
}

impl Findings {
    fn add(&mut self, check: Check, subject: Subject, detail: String) {
        self.add_with_waits(Signature::of(check), subject, detail, Vec::new());
    }

    fn add_by(&mut self, check: Check, mechanism: Mechanism, subject: Subject, detail: String) {
        self.add_with_waits(Signature::by(check, mechanism), subject, detail, Vec::new());
    }

    pub(crate) fn add_with_waits(
        &mut self,
        signature: Signature,
        subject: Subject,
        detail: String,
        waits: Vec<String>,
    ) {
        if self.found.iter().all(|earlier| earlier.signature != signature) {
            self.found.push(Finding { signature, at: self.now, subject, detail, waits });
        }
    }
}

#[derive(Default)]
pub(crate) struct Checks {
    release: ReleaseCheck,
    targets: TargetChecks,
    tasks: TaskChecks,
    reports: ReportCheck,
    outage: OutageCheck,
    memory: MemoryChecks,
    reads: ReadChecks,
    replicas: ReplicaCheck,
    leases: LeaseChecks,
    drains: DrainCheck,
    ticked_at: Timestamp,
}

impl Checks {
    pub(crate) fn observe(&mut self, record: &Record, model: &ClusterModel, out: &mut Findings) {
        self.release.observe(record, model, out);
        self.targets.observe(record, model, out);
        self.tasks.observe(record, model, out);
        self.reports.observe(record, model);
        self.outage.observe(record, model);
        self.reads.observe(record, model, out);
        self.replicas.observe(record, model);
        self.leases.observe(record, model, out);
        self.drains.observe(record, model, out);
        self.memory.observe(record, model, out);
        check_rig_event(record, model, out);
    }

    /// Runs at the end of an instant, because these checks may be false between two of its events.
    pub(crate) fn end_instant(
        &mut self,
        model: &ClusterModel,
        touched: &Touched,
        out: &mut Findings,
    ) {
        self.reports.end_instant(model, out);
        self.outage.end_instant(model, &touched.collections, out);
        self.replicas.end_instant(model, out);
        check_ledgers(model, &touched.nodes, out);
        if model.now.since(self.ticked_at) >= TICK {
            self.ticked_at = model.now;
            self.outage.tick(model, out);
            self.leases.tick(model, out);
            self.drains.tick(model);
        }
    }

    /// The shard time since the last call.
    pub(crate) fn take_shard_time(&mut self, now: Timestamp) -> ShardTime {
        self.outage.take_time(now)
    }
}

fn check_rig_event(record: &Record, model: &ClusterModel, out: &mut Findings) {
    let Event::Rig(event) = &record.event else { return };
    let node = model.node_on(record.host);
    let on_host = Subject { node, ..Subject::default() };
    match event {
        RigEvent::Panicked { message } => {
            out.add(Check::Panic, on_host, format!("{} panicked: {message}", record.host));
        }
        RigEvent::Spun {} => {
            let detail = format!("{} spun: its tasks kept waking each other", record.host);
            out.add_by(Check::Panic, Mechanism::Spin, on_host, detail);
        }
        _ => {}
    }
}
