"""The part of recipe that runs inside a job. Importing it needs only the standard library."""

from recipe_worker.errors import UserError
from recipe_worker.instantiation import instantiate
from recipe_worker.reporter import Reporter

__all__ = ["Reporter", "UserError", "instantiate"]
