//! CSV files, in which a user's text stays text.

use shardstorm_scenarios::printable;

use crate::document::Text;

pub(crate) fn name(name: &str) -> String {
    // A spreadsheet would take such a name for a formula.
    let guard = if name.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(name))
}

/// `heading` has the names of the columns, with spaces between them.
pub(crate) fn csv(heading: &str, rows: impl IntoIterator<Item = Vec<Text>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(heading.split(' ')).expect("a vector takes any bytes");
    for row in rows {
        writer.write_record(row.iter().map(Text::plain)).expect("a vector takes any bytes");
    }
    writer.into_inner().expect("a vector takes any bytes")
}
