//! A CSV of segments, as a script or a spreadsheet saves it.

mod header;
mod nodes;
mod numbers;
mod totals;

use std::collections::{BTreeMap, BTreeSet};

use csv::StringRecord;
use shardstorm_scenarios::limits;
use shardstorm_scenarios::number::whole;
use shardstorm_types::Bytes;

use self::header::{Column, Header};
use self::numbers::Numbers;
use self::totals::{IdCell, Label, Line};
use crate::Refusal;
use crate::facts::{Facts, Listing, Row, Source};
use crate::segment_state::is_loaded;
use crate::spreadsheet::{is_blank_or_a_comment, names_a_summary, records};

/// Returns whether the text is such a table.
pub(crate) fn read(text: &str, facts: &mut Facts) -> Refusal<bool> {
    let Some((header, header_line, body)) = Header::find(text) else { return Ok(false) };
    let lines = lines(&header, header_line, body, &mut facts.node_names)?;
    let totals = totals::find(&lines)?;
    let (mut rows, mut unloaded) = (Vec::new(), 0);
    for line in lines.into_iter().filter(|line| !totals.contains(&line.number)) {
        if line.is_loaded {
            rows.push(line.row.map_err(|why| format!("in line {}, {why}", line.number))?);
        } else {
            unloaded += 1;
        }
    }
    if rows.is_empty() {
        return Err("it has a header and no loaded segment".to_owned());
    }
    for (count, why) in [(totals.len(), "totals"), (unloaded, "segments that are not loaded")] {
        if count > 0 {
            facts.notes.push(format!("a table's lines of {why} are left out: {count}"));
        }
    }
    // Milvus writes 0 where it has no node to give.
    if rows.iter().all(|row| row.nodes == [0]) {
        rows.iter_mut().for_each(|row| row.nodes.clear());
    }
    let unknown = header.unknown.iter().map(|heading| format!("the column {heading}"));
    facts.not_modelled.extend(unknown);
    let listing = Listing { source: Source::Table, rows, channels: BTreeSet::new(), version: None };
    facts.listings.push(listing);
    Ok(true)
}

fn lines(
    header: &Header,
    header_line: u64,
    body: &str,
    node_names: &mut BTreeMap<String, u64>,
) -> Refusal<Vec<Line>> {
    let surveyed = records(body, header.delimiter).map_while(Result::ok);
    let surveyed = surveyed.filter(|record| !is_blank_or_a_comment(record));
    let numbers = Numbers::survey(header, surveyed.take(limits::SEGMENTS as usize));
    let (mut lines, mut cluster, mut segments) = (Vec::new(), None, 0);
    for record in records(body, header.delimiter) {
        let record = record.map_err(|error| format!("this is not a valid CSV: {error}"))?;
        let number = header_line + record.position().map_or(0, csv::Position::line);
        if is_blank_or_a_comment(&record) {
            let is_remark = record.get(0).is_some_and(|first| first.starts_with("# "));
            if !is_remark && numbers.size(&record).is_ok_and(|size| size.is_some()) {
                return Err(format!(
                    "line {number} begins with `#`, and could be a segment or a comment; \
                     put a space after the `#` of a comment"
                ));
            }
            continue;
        }
        let row = row(header, &numbers, &record, node_names);
        let label = label(header, &record, row.is_ok());
        let other = row.is_err().then(|| Header::of(&record, header.delimiter)).flatten();
        match other {
            Some(other) if other.columns == header.columns => continue,
            Some(_) if label == Label::Nowhere => {
                return Err(format!(
                    "line {number} begins a table with other columns or units; give each its own file"
                ));
            }
            _ => {}
        }
        if label != Label::Elsewhere || row.is_ok() {
            if record.iter().skip(header.width()).any(|cell| !cell.is_empty()) {
                return Err(format!(
                    "line {number} has more cells than the header; put numbers with commas in quotes"
                ));
            }
            let own = header.cell(&record, Column::Cluster).filter(|own| !names_a_summary(own));
            if own.is_some_and(|own| *cluster.get_or_insert_with(|| own.to_owned()) != own) {
                return Err(format!("line {number} is of a second cluster; import one at a time"));
            }
        }
        let state = |column| header.cell(&record, column).unwrap_or("");
        // A `status` may be that of anything, so only Milvus's own words count there.
        let status = state(Column::Status);
        let is_gone = status.contains(char::is_alphabetic) && is_loaded(status, "") == Some(false);
        let is_loaded = is_loaded(state(Column::State), state(Column::Level));
        let row = match is_loaded {
            Some(_) => row,
            None => Err("the `state` is none of Milvus's, such as Sealed or Dropped".to_owned()),
        };
        let is_loaded = is_loaded != Some(false) && !is_gone;
        segments += u32::from(is_loaded && label != Label::Elsewhere);
        if segments > limits::SEGMENTS {
            return Err(format!("it is past the limit of {} segments", limits::SEGMENTS));
        }
        let id = match header.cell(&record, Column::Id) {
            None => IdCell::Empty,
            Some(id) if is_an_id(id) => IdCell::Id,
            Some(_) => IdCell::Word,
        };
        lines.push(Line { number, id, label, row, is_loaded });
    }
    Ok(lines)
}

fn is_an_id(cell: &str) -> bool {
    let is_a_code = cell.contains(|letter: char| letter.is_ascii_digit()) && !cell.contains(' ');
    is_a_code || whole(cell, None).is_ok()
}

fn label(header: &Header, record: &StringRecord, is_readable: bool) -> Label {
    let first = record.iter().find(|cell| !cell.is_empty()).unwrap_or_default();
    let id = header.cell(record, Column::Id);
    let collection = header.cell(record, Column::Collection);
    // A segment that has an id and a bad cell must get the error of that cell.
    if id.is_some_and(|id| whole(id, None).is_ok()) && !is_readable {
        return Label::Nowhere;
    }
    match () {
        () if collection.is_some_and(names_a_summary) => Label::AsCollection,
        () if names_a_summary(first) || id.is_some_and(names_a_summary) => Label::Elsewhere,
        () => Label::Nowhere,
    }
}

fn row(
    header: &Header,
    numbers: &Numbers<'_>,
    record: &StringRecord,
    node_names: &mut BTreeMap<String, u64>,
) -> Refusal<Row> {
    let cell = |column| header.cell(record, column);
    let (rows, size) = (numbers.rows(record)?, numbers.size(record)?);
    if size.is_none() && rows.is_none() {
        return Err("the segment has neither a size nor a number of rows".to_owned());
    }
    let holders = [Column::Nodes, Column::Node].into_iter().find_map(|own| Some((cell(own)?, own)));
    let holders = holders.map(|(cell, column)| nodes::names(cell, column)).transpose()?;
    let nodes = holders.into_iter().flatten().map(|node| {
        // A node that is given by name gets a number far above any real id.
        let next = u64::MAX - u64::from(u32::MAX) + node_names.len() as u64;
        whole(node, None).unwrap_or_else(|_| *node_names.entry(node.to_owned()).or_insert(next))
    });
    Ok(Row {
        id: cell(Column::Id).map(numbers::id).transpose()?,
        collection: cell(Column::Collection).unwrap_or("").to_owned(),
        channel: cell(Column::Shard)
            .map(|shard| whole(shard, None).map_or(shard.to_owned(), |n| n.to_string())),
        nodes: nodes.collect(),
        rows,
        // Milvus 2.6 gives every `mem_size` as 0.
        size: size.filter(|&size| size > Bytes::ZERO),
        raw_size: None,
        index_size: numbers.index_size(record)?,
    })
}
