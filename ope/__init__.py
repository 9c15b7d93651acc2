"""Off-policy evaluation: what would another policy earn, given the logs of this one?

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

import lazy_loader

import ope_envs as _ope_envs  # noqa: F401  (registers the toy environments with gymnasium)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
