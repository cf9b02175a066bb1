//! The report of a capacity plan.

use maud::{Markup, html};
use shardstorm_chaos::plan::Planned;
use shardstorm_scenarios::printable;

use super::{chart, page, table};
use crate::command::command_line;
use crate::plan::{self, Table};
use crate::wording::DISCLAIMER;

pub(crate) fn report(planned: &Planned) -> String {
    let recommended = planned.recommended.map(|index| &planned.plans[index]);
    let body = html! {
        h1 { (printable(&plan::recommendation(planned))) }
        ul { @for line in plan::caveats(planned) { li { (printable(&line)) } } }
        h2 { "What each event needs" }
        (shown(plan::plans(planned)))
        div.wrap { (shown(plan::today(planned))) }
        @if let Some(node) = recommended.and_then(|plan| plan.fullest_node) {
            @let parts = plan::parts(node);
            h2 { "Where the memory goes" }
            figure {
                (chart::shares(&parts.map(|(_, bytes)| bytes.0 as f64)))
                figcaption.legend { @for ((name, _), colour) in parts.iter().zip(chart::PARTS) {
                    span { (chart::swatch(colour)) (name) }
                } }
            }
            (shown(plan::fullest_node(node)))
        }
        @if let Some(outlook) = &planned.outlook {
            h2 { "Around the answer" }
            div.pair { @for (figure, caption) in chart::by_size(&outlook.curve) {
                figure { (figure) figcaption { (caption) } }
            } }
            (shown(plan::curve(outlook)))
            (shown(plan::map(outlook)))
            (shown(plan::sensitivity(outlook)))
        }
        h2 { "How far to trust it" }
        (shown(plan::formula(planned)))
        (shown(plan::inputs(planned)))
        p.faint { (DISCLAIMER) }
        pre { (command_line(&planned.origin.command)) }
        p { "shardstorm " (printable(&planned.version)) ", build " (printable(&planned.origin.build)) "." }
    };
    page("shardstorm plan", body)
}

fn shown(Table { rows, labels, note }: Table) -> Markup {
    html! { (table(&rows, labels)) @if !note.is_empty() { p.faint { (note) } } }
}
