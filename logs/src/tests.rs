use std::io::Write;
use std::ops::ControlFlow;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use shardstorm_types::Bytes;

use super::*;

const TEXT: &str = r#"[2026/05/06 07:08:09.010 +02:00] [WARN] [task/executor.go:1] ["failed to load segment"] [node=1] [segmentID=450000000000000003] [node=42] [error="say \"no\": OOM if load"]"#;
const JSON: &str = r#"{"level":"WARN","time":"2026/05/06 07:08:09.010 +02:00","caller":"task/executor.go:1","message":"failed to load segment","node":1,"segmentID":450000000000000003,"node":42,"error":"say \"no\": OOM if load"}"#;
const SEEN: &str = "Some(LogTime(1778044089010)) Some(LoadFailed) Some(MemoryRefused) Some(42) Some(450000000000000003)";

/// Each item as text, with its line and its process.
#[derive(Default)]
struct Seen(Vec<(String, u64, Option<String>)>);

impl Visitor for Seen {
    fn entry(&mut self, _: usize, _: &str, entry: Entry<'_>) {
        let text = match entry.item {
            Item::Record(own) => {
                let [node, segment] = ["node", "segmentID"].map(|key| own.get::<u64>(&[key]));
                format!("{:?} {:?} {:?} {node:?} {segment:?}", own.time, own.message, own.phrase)
            }
            other => format!("{other:?}"),
        };
        self.0.push((text, entry.line, entry.process.map(str::to_owned)));
    }

    fn progress(&mut self, _: Bytes, _: Bytes) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

fn try_read(name: &str, contents: impl AsRef<[u8]>) -> Result<Seen, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    let mut seen = Seen::default();
    read(&[folder.path().to_owned()], &mut seen).map_err(|error| error.to_string())?;
    Ok(seen)
}

fn items(contents: impl AsRef<[u8]>) -> Vec<String> {
    try_read("a.log", contents).unwrap().0.into_iter().map(|own| own.0).collect()
}

fn gzip(contents: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(contents).unwrap();
    packed.finish().unwrap()
}

fn tar(name: &str, contents: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_size(contents.len() as u64);
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut header, name, contents).unwrap();
    archive.into_inner().unwrap()
}

#[test]
fn a_line_is_the_same_in_every_wrapping() {
    for line in [TEXT, JSON] {
        let docker = |text: &str| format!("{{\"log\":{},\"stream\":\"stdout\"}}", json!(text));
        let (start, end) = line.split_at(150);
        let folded: Vec<_> = line.as_bytes().chunks(67).map(String::from_utf8_lossy).collect();
        for wrapped in [
            line.to_owned(),
            format!("\u{feff}{line}\r\n"),
            format!("[pod/x-querynode-1/querynode] 2026-05-06T05:08:09.010000000Z {line}"),
            format!("\x1b[36mmilvus-standalone  |\x1b[0m {line}"),
            format!("[2026-05-06T06:00:00.000Z] 2026-05-06T05:08:09.01Z stdout F {line}"),
            format!(
                "2026-05-06T05:08:09.01Z stdout P {start}\n2026-05-06T05:08:09.01Z stdout F {end}"
            ),
            docker(&format!("{line}\n")),
            format!("{}\n{}", docker(start), docker(&format!("{end}\n"))),
            format!("2026-05-06 13:08:09\t\n{line}\n2026-05-06 13:08:08\t\n"),
            format!("2026-05-06 13:08:09.010 \\| {{app=\"milvus\"}} \\| {line}"),
            json!([{"timestamp": "1", "line": line}]).to_string(),
            format!("1778044089010,\"{}\",x", line.replace('"', "\"\"")),
            line.replace(' ', "\u{a0}"),
            folded.join("\n"),
        ] {
            assert_eq!(items(&wrapped), [SEEN], "{wrapped}");
        }
    }
}

#[test]
fn an_export_has_many_lines_on_one() {
    assert_eq!(items(json!([{"line": TEXT}, {"line": JSON}]).to_string()), [SEEN, SEEN]);
}

#[test]
fn lines_are_counted_whatever_ends_them_and_a_prefix_names_the_pod() {
    for end in ["\n", "\r\n", "\r"] {
        let text = ["", "noise", &format!("[pod/x-querynode-1/querynode] {TEXT}")].join(end);
        let seen = try_read("a.log", text).unwrap().0;
        assert_eq!(seen, [(SEEN.to_owned(), 3, Some("x-querynode-1".to_owned()))]);
    }
}

#[test]
fn a_file_is_the_same_however_it_is_packed() {
    let utf16: Vec<_> =
        format!("\u{feff}{TEXT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bundle = gzip(&tar("logs/old.log.gz", &gzip(TEXT.as_bytes())));
    for packed in [utf16, gzip(TEXT.as_bytes()), tar("a", TEXT.as_bytes()), bundle.clone()] {
        assert_eq!(items(packed), [SEEN]);
    }
    let mut zipped = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    zipped.start_file("bundle.tar.gz", stored).unwrap();
    zipped.write_all(&bundle).unwrap();
    assert_eq!(try_read("a.zip", zipped.finish().unwrap().into_inner()).unwrap().0[0].0, SEEN);
}

#[test]
fn a_number_that_is_cut_is_not_read() {
    for line in [TEXT, JSON] {
        let cut = &line[..line.find("00000003").unwrap()];
        assert!(items(cut)[0].ends_with("Some(1) None"), "{cut}");
    }
    assert_eq!(number_after("totalMem = 163", "totalMem ="), None);
    assert_eq!(number_after("totalMem = 16384 MB", "totalMem ="), Some(16384.0));
}

#[test]
fn a_phrase_in_a_filter_or_at_info_is_no_error() {
    let start = "[2026/05/06 07:08:09.010 +00:00]";
    let filter = format!(r#"{start} [WARN] [proxy/impl.go:1] [slow] [expr="a == 'OOM if load'"]"#);
    let info = format!(r#"{start} [INFO] [proxy/impl.go:1] [retried] [error="segment lacks"]"#);
    assert_eq!(
        items(format!("{filter}\n{info}\nother: failed to compact: index not found")),
        [""; 0]
    );
}

#[test]
fn only_the_container_of_milvus_in_a_pod_counts() {
    let pod = |name: &str, container: &str| {
        format!(
            "Name:  {name}\nContainers:\n  {container}:\n    Last State:  Terminated\n      Reason:  OOMKilled\n    \
             Limits:\n      memory:  2Gi\n    Requests:\n      memory:  1Gi\n"
        )
    };
    let own = items(pod("x-milvus-querynode-0", "querynode"));
    assert!(own[0].contains("is_oom_killed: true") && own[0].contains("2.0 GiB"), "{own:?}");
    assert_eq!(items(pod("x-milvus-querynode-0", "istio-proxy")), [""; 0]);
    assert_eq!(items(pod("x-milvus-etcd-0", "etcd")), [""; 0]);
    assert_eq!(items(pod("x-milvus-pulsar-proxy-0", "proxy")), [""; 0]);
}

#[test]
fn what_is_past_a_limit_or_broken_is_refused_by_name() {
    let long = [b"\n\n".to_vec(), vec![b'x'; 17 << 20]].concat();
    let mut huge = tar::Header::new_gnu();
    huge.set_path("huge.log").unwrap();
    huge.set_size(33 << 30);
    huge.set_cksum();
    let nested = (0..6).fold(TEXT.as_bytes().to_vec(), |inner, _| gzip(&inner));
    let bomb = gzip(&gzip(&[[b' '; 1023].as_slice(), b"\n"].concat().repeat(1024)).repeat(200));
    for (contents, why) in [
        (long, "a.log`: line 3 is past the limit of 16 MiB"),
        (huge.as_bytes().to_vec(), "`huge.log`: the logs are past the limit of 32 GiB"),
        (nested, "nested too deeply"),
        (bomb, "more than 600 times its size"),
        (gzip(TEXT.as_bytes())[..60].to_vec(), "cannot read"),
    ] {
        let error = try_read("a.log", contents).err().unwrap();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn each_value_of_a_nested_key_is_found() {
    let task = "[id=7] [actions={[type=Grow][node=1]}, {[node=2]}]";
    assert_eq!(Vec::from_iter(values(task, "node")), ["1", "2"]);
}
