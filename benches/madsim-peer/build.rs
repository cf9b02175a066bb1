use protox::prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = format!("{}/descriptors.bin", std::env::var("OUT_DIR")?);
    std::fs::write(&path, protox::compile(["w.proto"], ["."])?.encode_to_vec())?;
    let builder = madsim_tonic_build::configure().file_descriptor_set_path(path).skip_protoc_run();
    Ok(builder.compile_protos(&["w.proto"], &["."])?)
}
