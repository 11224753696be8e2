# The public names. Type checkers read this file, and so does __init__.py.

from .contexts import context as context
from .databases import database_url as database_url
from .environment import Environment as Environment
from .stubs import Stub as Stub
