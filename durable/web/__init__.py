"""HTTP: ASGI apps that a host can mount."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported when it is first used,
# so that one app never needs another's packages.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
