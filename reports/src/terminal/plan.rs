//! What `plan` prints.

use shardstorm_chaos::plan::Planned;
use shardstorm_scenarios::printable;

use super::{lines, listing};
use crate::plan::{self, Table};
use crate::table::HEADING;
use crate::wording::DISCLAIMER;

pub fn plan(planned: &Planned) -> String {
    let mut tables = vec![plan::plans(planned), plan::today(planned)];
    let recommended = planned.recommended.map(|index| &planned.plans[index]);
    tables.extend(recommended.and_then(|plan| plan.fullest_node).map(plan::fullest_node));
    if let Some(outlook) = &planned.outlook {
        tables.extend([plan::curve(outlook), plan::map(outlook), plan::sensitivity(outlook)]);
    }
    tables.extend([plan::formula(planned), plan::inputs(planned)]);
    let tables = tables.into_iter().map(|Table { rows, labels, note }| {
        listing(rows, labels) + &lines((!note.is_empty()).then(|| format!("  {note}")))
    });
    let top = format!("{HEADING}{}{HEADING:#}\n", printable(&plan::recommendation(planned)));
    let blocks = [top + &lines(plan::caveats(planned))].into_iter().chain(tables);
    Vec::from_iter(blocks.chain([lines([DISCLAIMER.to_owned()])]).filter(|block| !block.is_empty()))
        .join("\n")
}
