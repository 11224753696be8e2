"""Every node has a step type that can run."""

from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.builtins.sites import Location
from durable.graph.validation.survey import Survey
from durable.graph.wording import listed, show


def check_node_types(survey: Survey) -> None:
    """Report each node whose type is neither built in nor one of the application's."""
    for node in survey.graph.nodes.values():
        if node.type:
            check_step_type(survey, node.type, node.id, ("type",))


def check_step_type(survey: Survey, key: str, node: str, at: Location) -> None:
    """Report a step type that does not exist."""
    if key not in BUILT_INS and key not in survey.shapes:
        survey.report.add("unknown_node_type", node, at, _explain(survey, key))


def _explain(survey: Survey, key: str) -> str:
    known = {*BUILT_INS, *survey.shapes}
    if "." not in key:
        remedy = f" The built-in types are {listed(BUILT_INS)}; your own have a dot in their keys."
    elif any("." in other for other in survey.shapes):
        remedy = f" Register it with @app.step({show(key)})."
    else:
        return (
            f"the step type {show(key)} is not built in. Pass the app that registers it: "
            "Client(app=...), or --app MODULE:APP on the command line."
        )
    return f"there is no step type {show(key)}.{survey.report.suggest(key, known) or remedy}"
