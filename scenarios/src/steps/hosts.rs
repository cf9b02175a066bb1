//! The hosts that a fault hits: its `target` and its `peer`.

use serde_json::json;
use shardstorm_types::RpcMethod;

use super::target::Target;
use super::{Occurrence, Reference, StepFields, StepKey};
use crate::document::Node;
use crate::drawn::{Drawn, HasPlan, Sample};
use crate::error::{Result, quoted};
use crate::keys::forms::{checked, flag, form, name, unknown};
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Key, KeyList, Pairs};
use crate::syntax;
use crate::tables::collection::Collection;

impl Sample for RpcMethod {}

fn host() -> impl Form<Value = Target> {
    let examples = || Target::all().map(|target| target.to_string());
    let read = move |node: &Node| {
        let text = node.text()?;
        let number = |prefix| text.strip_prefix(prefix)?.parse().ok();
        (number("querynode:").map(Target::QueryNode))
            .or_else(|| number("streamingnode:").map(Target::StreamingNode))
            .or_else(|| Target::all().into_iter().find(|target| target.to_string() == text))
            .ok_or_else(|| unknown(node, "host", text, &examples()))
    };
    let schema = move || json!({ "type": "string", "examples": examples() });
    form(read, |target| syntax::word(target), schema)
}

/// Whether the table's `target` or `peer` can be a delegator.
pub(crate) fn names_delegator(fields: Fields<'_>) -> bool {
    let given = ["target", "peer"].map(|key| fields.value(key, drawn(host())).ok().flatten());
    given.iter().flatten().flat_map(Drawn::ends).any(|host| matches!(host, Target::Delegator(_)))
}

/// The hosts on which a fault can have an effect, from the most to the fewest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Allowed {
    Hosts,
    /// All but the proxy.
    Processes,
    Nodes,
    /// The nodes that watch channels.
    Watchers,
}

impl Allowed {
    /// Refuses a host that the cluster never has, or on which the fault could do nothing.
    fn form(self, step: &StepFields<'_>) -> impl Form<Value = Drawn<Target>> {
        let (kind, nodes) = (step.kind, step.nodes);
        drawn(checked(host(), move |&target, node| {
            let text = quoted(node.text()?);
            let absent = |most: u32, what: &str| {
                let problem = node.origin.problem(format!("there is no {text}"));
                Err(problem
                    .help(format!("{what} count from 1, and the cluster has at most {most}")))
            };
            let futile = |help: &str| {
                Err(node.origin.problem(format!("`{kind}` can do nothing on {text}")).help(help))
            };
            match target {
                Target::QueryNode(number) if !(1..=nodes.most_query_nodes).contains(&number) => {
                    absent(nodes.most_query_nodes, "QueryNodes")
                }
                Target::StreamingNode(n) if !(1..=nodes.most_streaming_nodes).contains(&n) => {
                    absent(nodes.most_streaming_nodes, "streaming nodes")
                }
                Target::Proxy if self >= Self::Processes => {
                    futile("only `partition`, `delay`, `loss` and `reset` reach the proxy")
                }
                Target::Coord | Target::Meta if self >= Self::Nodes => {
                    futile("it acts on nodes, such as `querynode`")
                }
                Target::AnyQueryNode | Target::QueryNode(_)
                    if self == Self::Watchers && nodes.always_has_streaming_nodes =>
                {
                    futile("in this cluster only streaming nodes watch channels")
                }
                _ => Ok(()),
            }
        }))
    }
}

/// The key `target`: the hosts that it may name, and its default.
pub(super) struct TargetKey(Allowed, Target);

/// Any process but the proxy, and by default one QueryNode.
pub(super) const ONE_PROCESS: TargetKey = TargetKey(Allowed::Processes, Target::AnyQueryNode);
/// Only nodes, and by default one QueryNode.
pub(super) const ONE_NODE: TargetKey = TargetKey(Allowed::Nodes, Target::AnyQueryNode);
/// Only nodes, and by default all of them.
pub(super) const ALL_NODES: TargetKey = TargetKey(Allowed::Nodes, Target::AllQueryNodes);
/// Only nodes that watch channels, and by default all of them.
pub(super) const ALL_WATCHERS: TargetKey = TargetKey(Allowed::Watchers, Target::AllQueryNodes);
const LINK_END: TargetKey = TargetKey(Allowed::Hosts, Target::AnyQueryNode);

impl StepKey<Target> for TargetKey {
    type Plan = Drawn<Target>;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        Key::describe(&drawn(host()).or(self.1), name, list);
    }

    fn read(&self, name: &'static str, step: &StepFields<'_>) -> Result<Self::Plan> {
        Key::read(&self.0.form(step).or(self.1), name, step.fields)
    }

    fn draw(&self, name: &'static str, plan: &Self::Plan, at: &Occurrence<'_>) -> Target {
        at.draws.value(name, plan).narrowed(at.filter)
    }

    fn write(&self, name: &'static str, target: &Target, _: Option<&Collection>, out: &mut Pairs) {
        out.put(name, host().write(target));
    }

    fn visit(&self, target: &mut Target, visitor: &mut dyn FnMut(Reference<'_>)) {
        visitor(Reference::Host(target));
    }
}

/// Draws among the choices that `fit`. A scenario always has one; a case is taken as it is.
fn draw_fitting(
    name: &'static str,
    choices: Option<&Drawn<Target>>,
    fits: impl Fn(Target) -> bool,
    at: &Occurrence<'_>,
) -> Option<Target> {
    choices.map(|all| LINK_END.draw(name, all.only(fits).as_ref().unwrap_or(all), at))
}

/// The connections that a network fault touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub target: Target,
    /// With none, every other host.
    pub peer: Option<Target>,
    /// Only what `target` sends is touched.
    pub one_way: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LinkPlan {
    target: Drawn<Target>,
    peer: Option<Drawn<Target>>,
    pub(crate) one_way: Drawn<bool>,
}

impl HasPlan for Link {
    type Plan = LinkPlan;
}

/// The keys `target`, `peer` and `one_way`.
pub(super) struct LinkKeys;

fn one_way() -> impl Key<Plan = Drawn<bool>> {
    drawn(flag()).or(false)
}

impl StepKey<Link> for LinkKeys {
    type Plan = LinkPlan;

    fn describe(&self, _: &'static str, list: &mut KeyList) {
        LINK_END.describe("target", list);
        list.add("peer", || drawn(host()).schema());
        Key::describe(&one_way(), "one_way", list);
    }

    fn read(&self, _: &'static str, step: &StepFields<'_>) -> Result<LinkPlan> {
        let (fields, target) = (step.fields, LINK_END.read("target", step)?);
        let peer = fields.value("peer", Allowed::Hosts.form(step))?;
        // In a case, two numbers may have wrapped around to the same node.
        if let Some(peer) = peer.as_ref().filter(|_| !fields.is_case())
            && target.ends().any(|target| !peer.ends().any(|peer| target.can_link(peer)))
        {
            return Err(fields.problem(&["peer"], "`target` and `peer` are the same host"));
        }
        Ok(LinkPlan { target, peer, one_way: Key::read(&one_way(), "one_way", fields)? })
    }

    fn draw(&self, _: &'static str, plan: &LinkPlan, at: &Occurrence<'_>) -> Link {
        let target = LINK_END.draw("target", &plan.target, at);
        let peer = draw_fitting("peer", plan.peer.as_ref(), |peer| target.can_link(peer), at);
        Link { target, peer, one_way: at.draws.value("one_way", &plan.one_way) }
    }

    fn write(&self, _: &'static str, link: &Link, _: Option<&Collection>, out: &mut Pairs) {
        out.put("target", host().write(&link.target));
        Key::write(&host().optional(), "peer", &link.peer, out);
        out.put("one_way", flag().write(&link.one_way));
    }

    fn visit(&self, link: &mut Link, visitor: &mut dyn FnMut(Reference<'_>)) {
        [&mut link.target].into_iter().chain(&mut link.peer).map(Reference::Host).for_each(visitor);
    }
}

pub(super) fn rpc_method() -> impl Form<Value = Drawn<RpcMethod>> {
    drawn(name("method"))
}

/// The key `target` of a fault on calls. It must serve the step's `method`.
pub(super) struct RpcServers;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RpcServersPlan {
    target: Option<Drawn<Target>>,
    method: Option<Drawn<RpcMethod>>,
}

impl StepKey<Option<Target>> for RpcServers {
    type Plan = RpcServersPlan;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        list.add(name, || drawn(host()).schema());
    }

    fn read(&self, name: &'static str, step: &StepFields<'_>) -> Result<Self::Plan> {
        let fields = step.fields;
        let target = fields.value(name, Allowed::Processes.form(step))?;
        let method = fields.value("method", rpc_method())?;
        if let (Some(target), Some(methods), false) = (&target, &method, fields.is_case())
            && let Some(method) = methods.ends().find(|&m| !target.ends().any(|t| t.serves(m)))
        {
            let server = [Target::Coord, Target::Meta].into_iter().find(|t| t.serves(method));
            let server = server.unwrap_or(Target::AnyQueryNode);
            return Err(fields
                .problem(&[name], format!("this target does not serve {method}"))
                .help(format!("`{server}` does; with no `target`, every server is hit")));
        }
        Ok(RpcServersPlan { target, method })
    }

    fn draw(&self, name: &'static str, plan: &Self::Plan, at: &Occurrence<'_>) -> Option<Target> {
        // The stream is the one of the `method` field, so both get the same method.
        let method = at.draws.optional("method", &plan.method);
        let serves = |target: Target| method.is_none_or(|method| target.serves(method));
        draw_fitting(name, plan.target.as_ref(), serves, at)
    }

    fn write(
        &self,
        name: &'static str,
        to: &Option<Target>,
        _: Option<&Collection>,
        out: &mut Pairs,
    ) {
        Key::write(&host().optional(), name, to, out);
    }

    fn visit(&self, target: &mut Option<Target>, visitor: &mut dyn FnMut(Reference<'_>)) {
        target.iter_mut().map(Reference::Host).for_each(visitor);
    }
}
