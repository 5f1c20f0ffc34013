"""`python -m recipe_worker RUN_DIR/attempts/N`: runs the task of that attempt's plan."""

import sys

from recipe_worker.entry import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
