//! `RUST_LOG`. Events carry simulated time, so lines have no wall-clock stamp.

use tracing_subscriber::EnvFilter;

/// The libraries' lines have neither simulated time nor host, and would drown the events. They
/// come first, so that naming one in `RUST_LOG` turns it on again. The sweep's span holds the seed.
const DEFAULTS: &str =
    "h2=off,hyper=off,tonic=off,turmoil=off,turmoil_net=off,shardstorm_chaos::sweep=error";

fn directives() -> Option<String> {
    std::env::var("RUST_LOG").ok().filter(|directives| !directives.is_empty())
}

pub(crate) fn is_on() -> bool {
    directives().is_some()
}

pub(crate) fn install() {
    let Some(directives) = directives() else { return };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("{DEFAULTS},{directives}")))
        .with_writer(std::io::stderr)
        .without_time()
        // Its complaint about a closed standard error would go there too, and panic.
        .log_internal_errors(false)
        .init();
}
