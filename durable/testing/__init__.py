"""The test kit: workflows on a real PostgreSQL, with a clock that the test moves."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported when it is first used,
# since pytest imports this package in every run.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
