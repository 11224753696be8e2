from tests.support.telemetry import collector  # noqa: F401
from tests.support.trial_fixtures import app, begin, ledger, trial  # noqa: F401
