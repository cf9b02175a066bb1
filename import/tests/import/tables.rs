//! A table's numbers, units, totals, ids and states.

use super::*;

/// Each collection's size in MiB.
fn sizes(files: &[(&str, &str)]) -> Vec<u64> {
    let total = |segments: &[Bytes]| segments.iter().copied().sum::<Bytes>().0 >> 20;
    schedule(files).collections.iter().map(|own| total(&own.segments)).collect()
}

/// `/` ends a line.
fn lines(table: &str) -> String {
    table.replace(" / ", "\n")
}

#[track_caller]
fn assert_read(tables: &[(&str, &[u64])]) {
    for (table, expected) in tables {
        assert_eq!(sizes(&[("t.csv", &lines(table))]), *expected, "{table}");
    }
}

#[track_caller]
fn assert_refused(tables: &[(&str, &str)]) {
    for (table, cause) in tables {
        let error = refusal("t.csv", &lines(table));
        assert!(error.contains(cause), "{table}: {error}");
    }
}

#[test]
fn the_clear_numbers_of_a_table_settle_the_doubtful_ones() {
    assert_read(&[
        ("id,size (KiB) / 1,307.200 / 2,2.048.000", &[2300]),
        ("id,size (MiB) / 1,1.500 / 2,0.500", &[2]),
        ("id;size (MiB) / 1;1.500 / 2;2,5 / 3;0,5", &[1503]),
        ("id,rows,size (MiB) / 1,\"1,200,000\",\"1,536\"", &[1536]),
        // With a thousands mark, no segment could be so large.
        ("size (MiB) / 812.500 / 1.500", &[814]),
        ("size (GiB) / 1.500", &[1536]),
    ]);
    let doubt = "a decimal mark or a thousands mark";
    assert_refused(&[
        ("id,size (KiB) / 1,307.200 / 2,512.000", doubt),
        ("id,size (MiB) / 1,1.024 / 2,900", doubt),
        ("id;size (MiB) / 1;1,024", doubt),
        ("id,size (MiB) / 1,1.500 / 2,0.5 / 3,\"0,5\"", doubt),
        ("id,size (MiB) / 1,1 5", "is not a size"),
        ("id,mem_size / 1,812.5", "is not a whole number"),
    ]);
}

#[test]
fn an_index_size_without_a_unit_is_of_bytes_only_where_nothing_else_fits() {
    assert_read(&[
        ("size (MiB),index_size (MiB) / 100,300", &[400]),
        ("size (MiB),index_size / 100,314572800 / 100,0", &[500]),
        ("mem_size,index_size / 104857500,100", &[100]),
    ]);
    assert_refused(&[
        ("size (MiB),index_size / 100,300", "under `index_size`, `300` has no unit"),
        ("size,index_size / 1GiB,2", "has no unit"),
        ("size (GiB),index_size / 1,400", "has no unit"),
        ("size (KiB),index_size / 102400,2048000", "has no unit"),
    ]);
}

#[test]
fn totals_are_left_out_whatever_they_are_called_and_wherever_they_stand() {
    for last in [
        "Grand Total,,500",
        "Gesamtergebnis,,500",
        "Összesítés,,500",
        ",,500",
        ",docs Total,500",
        ",docs Total,499",
        "Average,,250",
    ] {
        let table = format!("id,collection,size (MiB) / 1,docs,200 / 2,docs,300 / {last}");
        assert_read(&[(&table, &[500])]);
    }
    assert_read(&[
        ("collection,size (MiB) / docs,150 / docs,250 / Summe,400", &[400]),
        ("collection,size (MiB) / docs,150 / 合计,150", &[150]),
        ("collection,size (MiB) / TOTAL,400 / docs,150 / docs,250", &[400]),
        (
            "collection,size (MiB) / a,1 / a,2 / a Total,3 / b,7 / b Total,7 / Grand Total,10",
            &[3, 7],
        ),
        ("collection,size (MiB) / docs,150 / docs,250 / ,400", &[400]),
        ("size (MiB) / 150 / 250 / Total: 400", &[400]),
        ("id,collection,size (MiB) / 1,a,81 / 2,a,72 / ,,154", &[153]),
        ("collection,size (MiB) / a,81 / a,72 / TOTAL_MB,154", &[153]),
        ("id,collection,size (MiB) / 11,a,100 / 12,a,200 / 2,Total,300", &[300]),
        ("id,collection,size (MiB) / 11,a,100 / 12,a,200 / 2,,300", &[300]),
        ("id,size (MiB) / 11,100 / 12,200 / 2 segments,300", &[300]),
    ]);
}

#[test]
fn a_collection_that_only_looks_like_a_total_stays() {
    assert_read(&[
        ("collection,size (MiB) / docs,50 / sum,700 / sum,600", &[50, 1300]),
        ("id,collection,size (MiB) / 1,docs,200 / 2,total,200", &[200, 200]),
        ("id,collection,size (MiB) / 1,docs,200 / 2,total,300 / 3,docs,500", &[700, 300]),
        ("collection,size (MiB) / a,100 / b,200 / c,300", &[100, 200, 300]),
        ("size (MiB) / 100 / 100 / 200", &[400]),
        ("id,size (MiB) / 0,100 / 1,100 / 2,200", &[400]),
        ("note,collection,size (MiB) / max size reached,a,1000 / ,a,200", &[1200]),
    ]);
    let doubt = "could be a segment or a total";
    assert_refused(&[
        ("collection,size (MiB) / docs,150 / docs,250 / kopa,400", doubt),
        ("collection,size (MiB) / docs,150 / logs,250 / Kopā,400", doubt),
        ("collection,size (MiB) / docs,150 / docs,250 / Total,900", doubt),
        ("collection,size (MiB) / docs,50 / sum,50 / sum,600", doubt),
        ("size (MiB) / 100 / 250 / 70 / 420", doubt),
        ("id,collection,size (MiB) / 1,a,100 / 2,a,200 / ,,350", doubt),
        ("id,size (MiB) / 11,100 / 12,200 / 2,300", doubt),
        ("id,size (MiB) / #N/A,100 / 2,300", "a segment or a comment"),
        ("size (MiB) / #DIV/0! / 300", "line 2"),
        ("size (MiB) / 300 / #N/A", "line 3"),
        ("id,size (MiB) / 1,100 / 2,300 / Mittelwert,200", doubt),
    ]);
}

#[test]
fn an_id_joins_only_copies_of_one_segment() {
    assert_read(&[
        ("id,collection,size (MiB) / 7,a,20 / 7,b,800", &[20, 800]),
        ("id,node,size (MiB) / 461000000000123001,1,50 / 461000000000123001,2,51", &[50]),
        ("id,node,size (MiB) / 461000000000123001,1,50 / 461000000000123001,2,50", &[50]),
        ("id,segment_id,node,size (MiB) / 1,70,1,50 / 2,70,2,50", &[50]),
    ]);
    assert_refused(&[
        ("id,size (MiB) / 461000000000123000,50 / 461000000000123000,50", "keeps only 15 digits"),
        ("id,node,size (MiB) / 7,1,20 / 7,2,800", "different segments of one collection"),
        ("id,shard,size (MiB) / 7,a,20 / 7,b,20", "different segments of one collection"),
    ]);
    let [one, other] = [20, 800].map(|size| format!("id,size (MiB)\n7,{size}"));
    let clash = try_import(&[("a.csv", &one), ("b.csv", &other)], Options::default());
    assert!(clash.unwrap_err().to_string().contains("b.csv"));
}

#[test]
fn a_segment_that_two_files_list_counts_once() {
    let table = "size (MiB)\n100";
    assert_eq!(sizes(&[("t.csv", table), ("t.csv", table)]), [100]);
    let dist = r#"{"segments": [{"segment_id": 7, "collection_id": 4, "node_id": 1}]}"#;
    let table = "id,collection,size (MiB)\n7,docs,100";
    assert_eq!(sizes(&[("d.json", dist), ("t.csv", table)]), [100]);
}

#[test]
fn only_loaded_segments_count() {
    for gone in ["NotExist", "importing", "SegmentState.Growing", "SegmentState_Dropped", "6"] {
        assert_read(&[(&format!("id,size (MiB),state / 1,70,Flushed / 2,900,{gone}"), &[70])]);
    }
    assert_read(&[
        ("id,size (MiB),level / 1,70,L1 / 2,900,L0", &[70]),
        ("id,size (MiB),state,level / 1,70,3.0,2.0 / 2,900,3.0,1.0", &[70]),
        ("id,size (MiB),status / 1,70,fine / 2,900,Dropped", &[70]),
    ]);
    assert_refused(&[("id,size (MiB),state / 1,70,hunter2", "line 2, the `state`")]);
}

#[test]
fn a_nodes_name_may_have_a_space_and_is_the_same_in_every_table() {
    let [first, second] = ["1,Node 1\n2,Node 2", "3,Node 3"]
        .map(|rows| format!("id,node,size (MiB)\n{}", rows.replace('\n', ",10\n") + ",10"));
    let schedule = schedule(&[("a.csv", &first), ("b.csv", &second)]);
    assert_eq!((schedule.cluster.nodes, schedule.collections[0].replicas), (3, 1));
}

#[test]
fn a_second_table_in_a_file_must_be_like_the_first() {
    assert_read(&[("id,size (MiB) / 1,100 / id,size (MiB) / 2,300", &[400])]);
    assert_refused(&[
        ("id,size (MiB) / 1,100 / id,size (GiB) / 2,3", "line 3 begins a table with other"),
        ("cluster,size (MiB) / prod,100 / hunter2,300", "line 3 is of a second cluster"),
    ]);
}

fn shapes(text: &str) -> Result<Vec<shardstorm_scenarios::Shape>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines(text)).unwrap();
    shardstorm_import::shapes(file.path())
        .map(|list| list.shapes)
        .map_err(|error| error.to_string())
}

#[test]
fn shapes_read_alike_however_they_are_saved() {
    let with_cents = shapes("name,cpus,memory,price / large,16,64GiB,1.5").unwrap();
    assert_eq!((with_cents[0].memory, with_cents[0].price), (Bytes::gib(64), 1.5));
    assert_eq!(shapes("Price;Name;CPUs;Memory (GiB) / 1,50 €;large;16;64").unwrap(), with_cents);
    let plain = shapes("name,cpus,memory,price / large,16,64GiB,1.008").unwrap();
    assert_eq!((plain[0].memory, plain[0].price), (Bytes::gib(64), 1.008));
    for saved in [
        "\u{feff}Price;Name;CPUs;Memory (GiB);zone\r\n\r\n1,008 €;large;16;64;a\r\n",
        "name,cpus,memory,price / large,16,64,$1.008",
        "name,cpus,memory (MiB),price / large,16,65536,1.008",
    ] {
        assert_eq!(shapes(saved).unwrap(), plain, "{saved}");
    }
}

#[test]
fn a_doubtful_shape_is_refused_with_its_line_and_cause() {
    for (rows, cause) in [
        ("a,16,lots,1", "line 2, `memory` is not a size"),
        ("a,8,32768,1", "`memory` has no unit, and in GiB it would be 32.0 TiB"),
        ("Pro Max,2.000,8,1", "`cpus` is not"),
        ("a,1,512,1", "`memory` has no unit"),
        ("a,8,32,1,1.9", "`disk` has no unit"),
        ("a,8,32,736 / b,16,64,1.472", "line 3, `price` could have"),
        ("a,8,32,$1 / b,16,64,€2", "second currency"),
        ("a,8,32,1 / Total,8,32,1", "that of a total"),
    ] {
        let error = shapes(&format!("name,cpus,memory,price,disk / {rows}")).unwrap_err();
        assert!(error.contains(cause), "{rows}: {error}");
    }
}
