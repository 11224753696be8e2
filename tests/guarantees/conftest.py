from tests.support.trial_fixtures import app, begin, ledger, trial  # noqa: F401
