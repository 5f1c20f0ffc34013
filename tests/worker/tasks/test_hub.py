import subprocess
import sys
from pathlib import Path

WORKER = Path(__file__).parents[3] / "worker"


def test_a_python_without_huggingface_hub_is_told_to_install_it_and_not_to_log_in():
    program = "from recipe_worker import hub; hub.download('hf://owner/name', ['config.json'])"
    # -S leaves the installed packages off the path, and -E ignores PYTHONPATH.
    result = subprocess.run([sys.executable, "-SE", "-c", program], cwd=WORKER, capture_output=True, text=True)
    assert "UserError: cannot fetch owner/name from the Hugging Face Hub" in result.stderr
    assert f"Run `pip install huggingface_hub` in the environment of {sys.executable}." in result.stderr
    assert "login" not in result.stderr
