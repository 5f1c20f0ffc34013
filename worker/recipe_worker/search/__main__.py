"""Keeps an Optuna study open, and answers each line of JSON on standard input with one on standard output."""

import json
import os
import sys
import warnings

OLDEST_OPTUNA = 4


def main() -> None:
    # Whatever Optuna or a sampler prints must not be taken for an answer.
    with os.fdopen(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)
        problem = missing_optuna()
        if problem:
            print(json.dumps({"error": problem}), file=answers)
            return
        from recipe_worker.search.study import Search

        search = None
        for line in sys.stdin:
            call, arguments = json.loads(line)
            answer: dict[str, object]
            try:
                if search is None:
                    search, value = Search(**arguments), None
                else:
                    value = getattr(search, call)(**arguments)
                answer = {"value": value, "journal_bytes": search.journal.stat().st_size}
            except Exception as error:
                answer = {"error": f"Optuna failed with {type(error).__name__}: {error}"}
            print(json.dumps(answer), file=answers)


def missing_optuna() -> str | None:
    advice = f"Install it with: {sys.executable} -m pip install 'optuna>={OLDEST_OPTUNA}'"
    try:
        import optuna
    except ImportError as error:
        return f"A search needs Optuna, which {sys.executable} cannot import ({error}). {advice}"
    if int(optuna.__version__.split(".")[0]) < OLDEST_OPTUNA:
        return f"A search needs Optuna {OLDEST_OPTUNA} or newer, and this is {optuna.__version__}. {advice}"
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    return None


if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    main()
