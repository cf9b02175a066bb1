//! The four phases of a run, and the timeline of steps that goes through them.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_oracle::Oracle;
use shardstorm_platform::first_of;
use shardstorm_platform::time::sleep;
use shardstorm_scenarios::schedule::{Action, Lasts, Start};
use shardstorm_types::event::{Phase, RigEvent};
use shardstorm_types::{Behavior, StepId, Timestamp};

use super::context::{Context, POLL_INTERVAL};
use super::faults::FaultInjector;
use super::fleet::Fleet;
use super::operator::Operator;
use super::{reader, rollout, warm_up};

pub(super) struct Phases {
    context: Arc<Context>,
    operator: Arc<Operator>,
    faults: FaultInjector,
    behavior: Behavior,
}

impl Phases {
    pub(super) fn new(context: &Arc<Context>, behavior: Behavior) -> Arc<Self> {
        let fleet = Arc::new(Fleet::new(context, behavior));
        let operator = Arc::new(Operator::new(context, &fleet));
        let catalogue = operator.catalogue.clone();
        let faults = FaultInjector { context: context.clone(), fleet, catalogue };
        Arc::new(Self { context: context.clone(), operator, faults, behavior })
    }

    /// Returns the timestamp of scenario time 0.
    pub(super) async fn run(self: Arc<Self>) -> Timestamp {
        let phases = self.context.schedule.phases;
        if phases.start == Start::Cold {
            self.operator.start_cluster();
        } else if !warm_up::run(&self.context, &self.operator).await {
            self.context.ask(Oracle::judge_phase);
            return self.context.platform.now();
        }
        let time_zero = self.begin(Phase::Duration);
        reader::start(&self.context, &self.operator.loads, &self.behavior);
        self.context.platform.spawn(self.clone().run_timeline(time_zero));
        match phases.within {
            Some(limit) => first_of(self.run_scenario(), self.miss_deadline(limit)).await,
            None => self.run_scenario().await,
        }
        time_zero
    }

    async fn miss_deadline(&self, limit: Duration) {
        while !self.context.ask(|oracle| oracle.judge_deadline(limit)) {
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn run_scenario(&self) {
        let phases = self.context.schedule.phases;
        sleep(phases.duration).await;
        // One more tick, so that a step due at the very end of `duration` still belongs to it.
        sleep(Duration::from_millis(1)).await;

        self.context.faults_over.open();
        // Real flushes and compactions take seconds, and `settle` must wait for what they change.
        if self.context.milvus.is_some() {
            self.context.wait_for(phases.settle, || !self.operator.is_changing_data()).await;
        }
        self.begin(Phase::Settle);
        let has_settled =
            || !self.operator.has_work_left() && self.context.ask(|oracle| oracle.has_settled());
        self.context.wait_for(phases.settle, has_settled).await;
        self.context.ask(Oracle::judge_phase);
        // The balancer evens out a late rollout's last nodes in the time that `settle` was meant to give.
        let was_late = rollout::finish(&self.context, &self.operator.fleet).await;
        let quiet = phases.quiet + if was_late { phases.settle } else { Duration::ZERO };

        self.context.workload_over.open();
        self.begin(Phase::Quiet);
        self.operator.stop_writes();
        let is_at_rest =
            || self.operator.is_idle() && self.context.ask(|oracle| oracle.is_at_rest());
        self.context.wait_for(quiet, is_at_rest).await;
        self.context.ask(Oracle::judge_phase);
    }

    fn begin(&self, phase: Phase) -> Timestamp {
        self.context.platform.emit(RigEvent::PhaseBegan { phase });
        self.context.platform.now()
    }

    /// Starts each step at its time, until the workload is over.
    async fn run_timeline(self: Arc<Self>, time_zero: Timestamp) {
        for (id, step) in (1..).map(StepId).zip(&self.context.schedule.steps) {
            self.context.sleep_until(time_zero + step.at).await;
            if self.context.workload_over.is_open() {
                return;
            }
            self.context.journal.note_due(id);
            match step.when {
                None => self.begin_step(id),
                Some(probe) => {
                    let phases = self.clone();
                    self.context.platform.spawn(async move {
                        phases.context.journal.next_firing(probe).await;
                        phases.begin_step(id);
                    });
                }
            }
        }
    }

    fn begin_step(self: &Arc<Self>, id: StepId) {
        let (step, action) = self.context.step(id);
        let (over, forever) = match *action {
            Action::Workload(_) => (&self.context.workload_over, false),
            Action::Fault { lasts, .. } => (&self.context.faults_over, lasts == Lasts::Forever),
        };
        if over.is_open() {
            return;
        }
        self.context.platform.emit(RigEvent::StepBegan { step: id, kind: action.kind(), forever });
        match action.clone() {
            Action::Workload(workload) => self.operator.enqueue(id, workload.kind()),
            Action::Fault { fault, lasts } => {
                let phases = self.clone();
                self.context.platform.spawn(async move {
                    phases.faults.inject(step, fault, lasts).await;
                    phases.context.platform.emit(RigEvent::StepEnded { step: id });
                });
            }
        }
    }
}
