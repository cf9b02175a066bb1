//! gRPC's standard health and reflection services, so that tools such as grpcurl work.

use std::convert::Infallible;

use tokio::sync::OnceCell;
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};
use tower_service::Service;

use super::{HttpRequest, HttpResponse};
use crate::Platform;

/// Nothing is set up before the first such call, which in a simulation never comes.
pub(super) struct Inspection {
    platform: Platform,
    /// The full name of the one service that the process offers.
    service: &'static str,
    health: OnceCell<HealthReporter>,
}

impl Inspection {
    pub(super) fn new(platform: &Platform, service: &'static str) -> Self {
        Self { platform: platform.clone(), service, health: OnceCell::new() }
    }

    pub(super) fn is_asked(request: &HttpRequest) -> bool {
        request.uri().path().starts_with("/grpc.")
    }

    pub(super) async fn answer(&self, request: HttpRequest) -> Result<HttpResponse, Infallible> {
        const VALID: &str = "the build wrote the descriptors";
        let reflection = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(shardstorm_proto::pb::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .with_service_name(self.service)
            .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
        match request.uri().path() {
            path if path.starts_with("/grpc.reflection.v1.") => {
                reflection.build_v1().expect(VALID).call(request).await
            }
            path if path.starts_with("/grpc.reflection.v1alpha.") => {
                reflection.build_v1alpha().expect(VALID).call(request).await
            }
            _ => {
                let reporter = self.health.get_or_init(|| self.report_health()).await.clone();
                HealthServer::new(HealthService::from_health_reporter(reporter)).call(request).await
            }
        }
    }

    /// The process is serving until it is asked to stop.
    async fn report_health(&self) -> HealthReporter {
        let (reporter, names) = (HealthReporter::new(), ["", self.service]);
        let (kept, platform) = (reporter.clone(), self.platform.clone());
        let set = async move |status| {
            for name in names {
                kept.set_service_status(name, status).await;
            }
        };
        let is_stopping = platform.stop_signal().is_open();
        set(if is_stopping { ServingStatus::NotServing } else { ServingStatus::Serving }).await;
        self.platform.spawn(async move {
            platform.stop_signal().wait().await;
            set(ServingStatus::NotServing).await;
        });
        reporter
    }
}
