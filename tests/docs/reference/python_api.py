"""Prints the public API of recipe_worker as JSON. It only parses the source, so no framework need be installed."""

import ast
import json
from pathlib import Path

PACKAGE = Path(__file__).parents[3] / "worker/recipe_worker"
# The framework calls the methods of these classes, so a user needs none of them.
CALLBACK_MODULES = ("lightning", "transformers")


def statements(module):
    return ast.parse((PACKAGE / f"{module}.py").read_text()).body


def definition(module, name):
    return next(node for node in statements(module) if getattr(node, "name", None) == name)


def signature(node):
    if isinstance(node, ast.ClassDef):
        return f"class {node.name}"
    returns = ast.unparse(node.returns)
    if any(ast.unparse(decorator) == "property" for decorator in node.decorator_list):
        return f"{node.name}: {returns}"
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", ").replace("=", " = ")
    return f"{node.name}({arguments}) -> {returns}"


def describe(node, module=None, with_members=False):
    members = [each for each in node.body if isinstance(each, ast.FunctionDef) and not each.name.startswith("_")]
    return {
        "module": module,
        "name": node.name,
        "signature": signature(node),
        "doc": ast.get_docstring(node),
        "members": [describe(member) for member in members if with_members],
    }


imports = [node for node in statements("__init__") if isinstance(node, ast.ImportFrom)]
exported = next(ast.literal_eval(node.value) for node in statements("__init__") if isinstance(node, ast.Assign))
modules = {alias.name: node.module.removeprefix("recipe_worker.") for node in imports for alias in node.names}
api = [describe(definition(modules[name], name), "recipe_worker", with_members=True) for name in exported]
api += [describe(definition(module, "RecipeCallback"), f"recipe_worker.{module}") for module in CALLBACK_MODULES]
print(json.dumps(api))
