"""Finding the application that MODULE:APP names."""

import importlib
import sys
import traceback
from pathlib import Path

from durable.errors import ConfigurationError, DurableError
from durable.steps.app import App


def load_app(target: str) -> App:
    """Import MODULE from the current directory, and return its APP, which is `app` by default."""
    module_name, _, attribute = target.partition(":")
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    attribute = attribute or "app"
    if not module_name or module_name.startswith("."):
        raise ConfigurationError(f'Name the app as MODULE:APP, such as shop:app, not "{target}".')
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

    app = getattr(module, attribute, None)
    if not isinstance(app, App):
        apps = [name for name, value in vars(module).items() if isinstance(value, App)]
        hint = f' Did you mean "{module_name}:{apps[0]}"?' if apps else " Add `app = App()` to it."
        raise ConfigurationError(f'"{module_name}" has no durable.App named "{attribute}".{hint}')
    return app
