# The public names. Type checkers read this file, and so does __init__.py.

from .access import Caller as Caller
from .app import create_app as create_app
from .hooks import Hooks as Hooks
