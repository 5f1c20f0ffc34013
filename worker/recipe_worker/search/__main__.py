"""Keeps an Optuna study open for the driver of a search."""

import os
import sys
import warnings
from typing import Any

OLDEST_OPTUNA = 4


def main() -> None:
    from recipe_worker.answering import answer_calls

    search: Any = None

    def answer(call: str, arguments: dict[str, Any]) -> dict[str, Any]:
        nonlocal search
        if search is None:
            require_optuna()
            from recipe_worker.search.study import Search

            search, value = Search(**arguments), None
        else:
            value = getattr(search, call)(**arguments)
        return {"value": value, "journal_bytes": search.journal.stat().st_size}

    answer_calls(answer, "Optuna")


def require_optuna() -> None:
    from recipe_worker.errors import UserError

    advice = f"Install it with: {sys.executable} -m pip install 'optuna>={OLDEST_OPTUNA}'"
    try:
        import optuna
    except ImportError as error:
        raise UserError(f"A search needs Optuna, which {sys.executable} cannot import ({error}). {advice}") from error
    if int(optuna.__version__.split(".")[0]) < OLDEST_OPTUNA:
        raise UserError(f"A search needs Optuna {OLDEST_OPTUNA} or newer, and this is {optuna.__version__}. {advice}")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)


if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    main()
