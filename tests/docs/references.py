"""The tables of the manual that are written from the code. `make docs` runs this.

A page holds one between `<!-- make docs: NAME -->` and `<!-- end -->`.
"""

import ast
import inspect
import json
import re
from collections import Counter
from itertools import pairwise

import durable
from durable.cli.command import _build
from durable.graph.failures import FailureCode
from durable_worker.command import command as worker_command
from tests.support.processes import ROOT

DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *DOCS]

_PLACE = re.compile(r"(<!-- make docs: (.+) -->\n)(?s:.*?)(<!-- end -->)")
# An option that means the same in this many commands is described once.
_SHARED_BY = 4
# The other step types have a section under their table.
_DESCRIBED_AT = {
    "approval": "approvals.md#the-node",
    **{key: f"children.md#{key}" for key in ("map", "parallel")},
    **{key: f"notifications.md#{key}" for key in ("notify", "transition", "webhook")},
}


def step_types():
    return _table(
        ["Type", "What it does", "Config", "Outcomes", "Output"],
        [
            [
                f"[`{key}`]({_DESCRIBED_AT.get(key, f'#{key}')})",
                step["description"],
                _config(step["config"]),
                _names(step["outcomes"]) + " (by its config)" * step["outcomes_vary"],
                _names(step["output"].get("properties", ())),
            ]
            for key, step in durable.App().catalogue()["step_types"].items()
        ],
    )


def _config(schema):
    if forms := schema.get("anyOf"):
        return "<br>".join(map(_config, forms))
    keys = []
    for key, value in schema.get("properties", {}).items():
        choices = [value["const"]] if "const" in value else value.get("enum")
        default = value.get("default")
        if choices and default is not None:
            choices = [default, *(it for it in choices if it != default)]
        elif isinstance(default, int | str):
            choices = [json.dumps(default).strip('"')]
        name = f"**`{key}`**" if key in schema.get("required", ()) else f"`{key}`"
        keys.append(f"{name} ({' / '.join(choices)})" if choices else name)
    return ", ".join(keys) or "Any names and values"


def commands():
    shared = _shared_options()
    rows = []
    for name, command in _commands(_build()):
        arguments = _arguments(command)
        summary = inspect.getdoc(command.default_command).split("\nParameters\n")[0].strip()
        own = [it for it in arguments if _option(it) not in shared and _meaning(it)]
        usage = " ".join([name, *(_usage(it) for it in arguments if _is_positional(it))])
        rows.append(
            [
                f"`{usage}`",
                "<br>".join([summary, *(f"{_term(it)}: {_meaning(it)}" for it in own)]),
                _names(it.name for it in arguments if not (_is_positional(it) or it in own)),
            ]
        )
    return _table(["Command", "What it does, and its own arguments", "Shared options"], rows)


def shared_options():
    rows = [row for row in _shared_options() if row[0].startswith("`--")]
    return _table(["Option", "Variable", "Meaning"], sorted(rows))


def worker_options():
    return _table(["Option", "Variable", "Meaning"], map(_option, _arguments(worker_command)))


def _commands(group, prefix=""):
    for name in group:
        if name.startswith("-"):
            continue
        if group[name].default_command:
            yield prefix + name, group[name]
        else:
            yield from _commands(group[name], f"{prefix}{name} ")


def _arguments(command):
    return [it for it in command.assemble_argument_collection(parse_docstring=True) if it.show]


def _shared_options():
    uses = Counter(_option(it) for _, command in _commands(_build()) for it in _arguments(command))
    return {option for option, count in uses.items() if count >= _SHARED_BY}


def _is_positional(argument):
    return argument.index is not None or argument.field_info.kind.name == "VAR_POSITIONAL"


def _usage(argument):
    name = argument.name.lstrip("-").upper()
    if argument.field_info.kind.name == "VAR_POSITIONAL":
        return f"[{name}]..."
    return name if argument.required else f"[{name}]"


def _term(argument):
    return f"`{_usage(argument).strip('[].') if _is_positional(argument) else argument.name}`"


def _meaning(argument):
    default, sentences = argument.field_info.default, [argument.parameter.help]
    if choices := argument.get_choices():
        sentences.append(f"One of {_names(choices)}.")
    if argument.required and not _is_positional(argument):
        sentences.append("Required.")
    elif type(default) in (int, str) and argument.parameter.show_default is not False:
        sentences.append(f"By default `{default}`.")
    return " ".join(filter(None, sentences))


def _option(argument):
    return _term(argument), _names(argument.parameter.env_var or ()), _meaning(argument)


def failure_codes():
    body = ast.parse(inspect.getsource(FailureCode)).body[0].body
    causes = {
        member.value.value: docstring.value.value
        for member, docstring in pairwise(body)
        if isinstance(member, ast.Assign) and isinstance(docstring, ast.Expr)
    }
    return _table(["Code", "Cause"], [[f"`{code}`", causes[code]] for code in sorted(FailureCode)])


def exceptions():
    rows = []
    for name in sorted(durable.__all__):
        error = getattr(durable, name)
        if inspect.isclass(error) and issubclass(error, durable.DurableError):
            kinds = [it.__name__ for it in error.__bases__ if it is not durable.DurableError]
            rows.append([f"`{name}`", _names(kinds), inspect.getdoc(error)])
    return _table(["Exception", "Also a", "Meaning"], rows)


def _names(names):
    return ", ".join(f"`{name}`" for name in names)


def _table(heads, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(it.split()).replace("|", r"\|") for it in cells) + " |\n"

    return line(heads) + "|---" * len(heads) + "|\n" + "".join(map(line, rows))


TABLES = {
    table.__name__.replace("_", " "): table
    for table in (step_types, commands, shared_options, worker_options, failure_codes, exceptions)
}


def with_current_tables(text):
    return _PLACE.sub(lambda place: f"{place[1]}\n{TABLES[place[2]]()}\n{place[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text()))
