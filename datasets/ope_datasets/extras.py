"""Optional dependencies, which say how to install themselves."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that `extra` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"This needs {error.name}, which the `{extra}` extra installs: pip install 'rl-ope[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from error
