from tests.business.conftest import every_instance_replays, invoices  # noqa: F401
