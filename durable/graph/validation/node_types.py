"""Every node has a step type that can run."""

from durable.graph.validation.catalogue import BUILT_INS
from durable.graph.validation.survey import Survey
from durable.graph.wording import listed, show


def check_node_types(survey: Survey) -> None:
    """Report each node whose type is neither built in nor one of the application's."""
    known = {*BUILT_INS, *survey.shapes}
    for node in survey.graph.nodes.values():
        if node.type and node.type not in known:
            message = _explain(survey, node.type, known)
            survey.report.add("unknown_node_type", node.id, ["type"], message)


def _explain(survey: Survey, key: str, known: set[str]) -> str:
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
