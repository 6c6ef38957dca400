from tests.integrations.conftest import study  # noqa: F401 (a fixture)
