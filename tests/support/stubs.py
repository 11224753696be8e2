"""Writes durable/client/sync.pyi, the types of `SyncClient`, from the async classes' source."""

import ast
import builtins
import inspect
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from durable.client import sync
from durable.client.client import Client
from durable.client.twins import needs_twin

STUB = Path(sync.__file__).with_suffix(".pyi")

_HEADER = "# Written by `make stubs` from the async classes. Change those, not this file.\n"
_ITERATORS = {"AsyncIterator": "Iterator", "AsyncGenerator": "Generator"}


class Stub(ast.NodeTransformer):
    """Follows the annotations from `Client` to every class that has a twin."""

    def __init__(self):
        self.imports = {"Self": ("typing", "Self")}
        self.variables = {}
        self.kinds = [Client]
        self.module = None
        self.classes = [self._twin(kind) for kind in self.kinds]  # The list grows as it is read.

    def source(self):
        imports = [
            f"from {module} import {name}" + (f" as {alias}" if alias != name else "")
            for alias, (module, name) in self.imports.items()
        ]
        return "\n".join([_HEADER, *imports, *self.variables.values(), *self.classes])

    def _twin(self, kind):
        members = {}
        for base in kind.__mro__[-2::-1]:
            if base.__module__.startswith("durable."):
                self.module = base.__module__
                members |= self._members(base)
        lines = [line for member in members.values() for line in "\n".join(member).splitlines()]
        return f"class Sync{kind.__name__}:\n" + "".join(f"    {line}\n" for line in lines)

    def _members(self, kind):
        members = {}
        for item in ast.parse(inspect.getsource(kind)).body[0].body:
            if isinstance(item, ast.AnnAssign):
                members |= self._attribute(item.target.id, item.annotation)
            if not isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            if item.name == "__init__":
                members |= self._assigned(item)
            if kind is Client and item.name in ("__init__", "__aenter__", "__aexit__"):
                item.name = item.name.replace("__a", "__")
            elif item.name.startswith("_"):
                continue
            marks = [ast.unparse(mark) for mark in item.decorator_list]
            if "overload" in marks or item.name not in members:
                members.setdefault(item.name, []).append(self._method(item, marks))
        return members

    def _assigned(self, init):
        """The attributes that `__init__` sets from an annotation, a parameter or a class."""
        parameters = {p.arg: p.annotation for p in init.args.args + init.args.kwonlyargs}
        members = {}
        for statement in init.body:
            match statement:
                case ast.AnnAssign(ast.Attribute(attr=name), annotation):
                    members |= self._attribute(name, annotation)
                case ast.Assign([ast.Attribute(attr=name)], ast.Name(id=parameter)):
                    members |= self._attribute(name, parameters.get(parameter))
                case ast.Assign([ast.Attribute(attr=name)], ast.Call(func=kind)):
                    members |= self._attribute(name, kind)
        return members

    def _attribute(self, name, annotation):
        return {} if name[0] == "_" else {name: [f"{name}: {ast.unparse(self._type(annotation))}"]}

    def _method(self, function, marks):
        args = function.args
        for parameter in ast.walk(args):
            if isinstance(parameter, ast.arg) and parameter.annotation:
                parameter.annotation = self._type(parameter.annotation)
        args.defaults = [_default(value) for value in args.defaults]
        args.kw_defaults = [value and _default(value) for value in args.kw_defaults]
        if "overload" in marks:
            self.imports["overload"] = ("typing", "overload")
        marked = "".join(f"@{'overload' if m == 'overload' else 'property'}\n" for m in marks)
        returns = ast.unparse(self._type(function.returns))
        return f"{marked}def {function.name}({ast.unparse(args)}) -> {returns}: ..."

    def _type(self, annotation):
        return self.visit(ast.parse(ast.unparse(annotation), mode="eval").body)

    def visit_Constant(self, node):
        if isinstance(node.value, str):
            return self.visit(ast.parse(node.value, mode="eval").body)
        return node

    def visit_Subscript(self, node):
        if ast.unparse(node.value) != "Literal":
            return self.generic_visit(node)
        return ast.Subscript(self.visit(node.value), node.slice)

    def visit_Attribute(self, node):
        module, name = _home(self.module, node.value.id)
        return self._named(node.attr, f"{module}.{name}", node.attr)

    def visit_Name(self, node):
        if node.id in _ITERATORS:
            return self._named(_ITERATORS[node.id], "collections.abc", _ITERATORS[node.id])
        if hasattr(builtins, node.id):
            return node
        return self._named(node.id, *_home(self.module, node.id))

    def _named(self, alias, module, name):
        value = getattr(import_module(module), name)
        if type(value).__name__ == "TypeVar":
            self.imports["TypeVar"] = ("typing", "TypeVar")
            self.variables[name] = f'_{name} = TypeVar("_{name}")'
            return ast.Name(f"_{name}")
        if isinstance(value, type) and needs_twin(value):
            self.kinds += [value] if value not in self.kinds else []
            return ast.Name(f"Sync{value.__name__}")
        if self.imports.setdefault(alias, (module, name)) != (module, name):
            return self._named(f"{alias}_", module, name)
        return ast.Name(alias)


def _default(value):
    return value if isinstance(value, ast.Constant) else ast.Constant(...)


@cache
def _home(module, name):
    """Where a module gets a name from, even if it does so only for type checkers."""
    for line in ast.walk(ast.parse(inspect.getsource(sys.modules[module]))):
        for imported in line.names if isinstance(line, ast.ImportFrom) else ():
            if name == (imported.asname or imported.name):
                return line.module, imported.name
    return module, name


def current():
    """Return what the stub should hold."""
    source = Stub().source()
    for command in (["check", "--select", "I,F401", "--fix"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "-q", "--stdin-filename", STUB, "-"]
        source = subprocess.check_output(ruff, input=source, text=True)
    return source


if __name__ == "__main__":
    STUB.write_text(current())
