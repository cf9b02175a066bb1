//! Generates the gRPC stubs. `protox` parses the files, so building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=protos");
    let files = ["common.proto", "meta.proto", "coord.proto", "querynode.proto"];
    let descriptors = protox::compile(files, ["protos"])?;
    tonic_prost_build::configure().build_transport(false).compile_fds(descriptors)?;
    Ok(())
}
