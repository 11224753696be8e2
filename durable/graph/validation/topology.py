"""One way in, some way out, nothing stranded, and no cycle that can spin."""

from durable.graph import traversal
from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.model import Edge
from durable.graph.validation.survey import Survey
from durable.graph.wording import listed, show


def check_topology(survey: Survey) -> None:
    """Report what is wrong with how the nodes are joined."""
    _check_triggers(survey)
    _check_ends(survey)
    if survey.graph.whole and survey.triggers:
        _check_reachability(survey)
    _check_cycles(survey)


def _check_triggers(survey: Survey) -> None:
    triggers = {node.id: node for node in survey.triggers}
    targets = {target for targets in survey.links.values() for target in targets}
    if len(triggers) > 1:
        message = f"the graph has {len(triggers)} triggers, {listed(triggers)}. Keep one."
        survey.report.add("trigger_count", None, ["nodes"], message)
    elif not triggers and survey.graph.whole and survey.unidentified <= targets:
        message = 'the graph has no trigger. Start it with a node of type "trigger".'
        survey.report.add("trigger_count", None, ["nodes"], message)
    for source, links in survey.links.items():
        for target in triggers.keys() & links:
            message = f"an edge from {show(source)} leads to the trigger. Lead it to a later node."
            survey.report.add("trigger_has_incoming", target, [], message)


def _check_ends(survey: Survey) -> None:
    ends = [node.id for node in survey.graph.nodes.values() if node.type == "end"]
    if not ends and survey.graph.whole and all(survey.links[name] for name in survey.unidentified):
        message = 'the graph has no end. Add a node of type "end".'
        survey.report.add("no_end", None, ["nodes"], message)
    for end in ends:
        if edges := survey.outgoing[end]:
            targets = listed(edge.target for edge in edges)
            message = f"nothing runs after an end. Remove its edge to {targets}."
            survey.report.add("end_has_outgoing", end, [], message)


def _check_reachability(survey: Survey) -> None:
    seen = set(survey.reachable)
    if len(seen) == len(survey.links):
        return
    # One finding for each stranded stretch, at its head, since one edge there mends all of it.
    for members in traversal.components(survey.links):
        if stranded := traversal.reach(members[:1], survey.links, seen):
            after = f", nor to {listed(stranded[1:])} after it" if stranded[1:] else ""
            message = f"no path leads here from the trigger{after}. Add an edge, or remove it."
            survey.report.add("unreachable_node", stranded[0], [], message)


def _check_cycles(survey: Survey) -> None:
    links = {
        source: [edge.target for edge in edges if _can_spin(survey, edge)]
        for source, edges in survey.outgoing.items()
    }
    for members in traversal.components(links):
        if len(members) > 1 or members[0] in links[members[0]]:
            message = (
                f"the cycle through {listed(members)} could spin without end. "
                'Lead it through a loop\'s "continue" edge, a delay, a wait or an approval.'
            )
            survey.report.add("cycle_without_breaker", members[0], [], message)


def _can_spin(survey: Survey, edge: Edge) -> bool:
    nodes = survey.graph.nodes
    if edge.target not in nodes or edge.source in survey.unidentified:
        return False
    kind = nodes[edge.source].type
    if kind == "end" or nodes[edge.target].type == "trigger":
        return False  # Such an edge has a finding of its own.
    return kind not in BUILT_INS or not BUILT_INS[kind].breaks_cycle(edge.followed_on)
