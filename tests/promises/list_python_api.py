"""Prints the signatures of the worker's public API: list_python_api.py WORKER_FOLDER"""

import ast
import inspect
import sys
from pathlib import Path

sys.path.insert(0, sys.argv[1])
import recipe_worker

for name in sorted(recipe_worker.__all__):
    value = getattr(recipe_worker, name)
    if inspect.isfunction(value):
        print(f"recipe_worker.{name}{inspect.signature(value)}")
        continue
    print(f"recipe_worker.{name}, a subclass of {value.__base__.__name__}")
    for key, member in sorted(vars(value).items()):
        if key.startswith("_") and key != "__init__":
            continue
        if isinstance(member, property):
            print(f"recipe_worker.{name}.{key}: {inspect.formatannotation(member.fget.__annotations__['return'])}")
        else:
            print(f"recipe_worker.{name}.{key}{inspect.signature(member)}")

# These modules are only read, because importing their frameworks takes many seconds.
for framework in ("lightning", "transformers"):
    module = ast.parse(Path(sys.argv[1], "recipe_worker", f"{framework}.py").read_text())
    [callback] = [node for node in module.body if getattr(node, "name", "") == "RecipeCallback"]
    [constructor] = [node for node in callback.body if getattr(node, "name", "") == "__init__"]
    print(f"recipe_worker.{framework}.RecipeCallback.__init__({ast.unparse(constructor.args)})")
