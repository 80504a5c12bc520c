import contextlib
import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.support.harness import Harness

# Each example compiles a module, so examples are few; `make sweep` asks for more.
settings.register_profile(
    "quick",
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("sweep", settings.get_profile("quick"), max_examples=150)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def harness():
    """Runs modules between guard pages, on the host and under qemu."""
    with contextlib.closing(Harness()) as running:
        yield running
