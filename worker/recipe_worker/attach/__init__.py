"""`attach: true`: reports and resumes each Lightning or Transformers `Trainer` of a program that knows nothing of us.

`startup/recipe_import_hook.py` calls `patch` of `lightning.py` or `transformers.py` as the framework is imported.
"""
