import sys
from pathlib import Path

import pytest

# The forked ranks import these helpers by name too.
sys.path.append(str(Path(__file__).parent))
pytest.register_assert_rewrite("train_rig")


@pytest.fixture
def run(tmp_path):
    from train_rig import Run

    return lambda *overrides, **options: Run(tmp_path, *overrides, **options)
