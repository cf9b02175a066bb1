//! Generates the gRPC stubs. `protox` parses the files, so building needs no `protoc`.

use std::path::Path;

use protox::prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=protos");
    let files = ["common.proto", "meta.proto", "coord.proto", "querynode.proto"];
    let descriptors = protox::compile(files, ["protos"])?;
    let out = std::env::var("OUT_DIR")?;
    std::fs::write(Path::new(&out).join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        .build_transport(false)
        // So that a test or a benchmark can serve one method. The services themselves lack none.
        .generate_default_stubs(true)
        .codec_path("crate::SmallBufferCodec")
        .type_attribute("Role", "#[derive(serde::Serialize, serde::Deserialize)]")
        .compile_fds(descriptors)?;
    Ok(())
}
