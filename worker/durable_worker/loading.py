"""Finding the application or the graph that MODULE:NAME names."""

import importlib
import sys
import traceback
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from durable.errors import ConfigurationError, DurableError
from durable.steps.app import App

T = TypeVar("T")


def load_app(target: str) -> App:
    """Import MODULE from the current directory, and return its APP, which is `app` by default."""
    return load(target, App)


def load(target: str, kind: type[T]) -> T:
    """Return the object of this kind that MODULE:NAME names. NAME is by default the kind's own."""
    module_name, _, attribute = target.partition(":")
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    word = kind.__name__.lower()
    attribute = attribute or word
    if not module_name or module_name.startswith("."):
        raise ConfigurationError(
            f'Name the {word} as MODULE:{word.upper()}, such as shop:{word}, not "{target}".'
        )
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        module = importlib.import_module(module_name)
    except DurableError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            raise ConfigurationError(
                f'There is no module "{module_name}" in {here}. '
                "Run the command from the directory that holds it."
            ) from None
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(here)
        ]
        place = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise ConfigurationError(
            f'Importing "{module_name}" failed{place}: {type(error).__name__}: {error}'
        ) from error

    found = getattr(module, attribute, None)
    if not isinstance(found, kind):
        names = [name for name, value in vars(module).items() if isinstance(value, kind)]
        hint = f"Add `{attribute} = {kind.__name__}()` to it."
        if names:
            hint = (
                f'Did you mean "{module_name}:{(get_close_matches(attribute, names) or names)[0]}"?'
            )
        raise ConfigurationError(
            f'"{module_name}" has no durable.{kind.__name__} named "{attribute}". {hint}'
        )
    return found
