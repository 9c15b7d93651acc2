"""Writing a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same name, which takes the place of `path` if the block succeeds."""
    final = Path(path).expanduser().resolve()
    if not final.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {str(path)!r}: its folder does not exist. Create it first.")
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=final.parent) as folder:
        scratch = Path(folder, final.name)
        yield scratch
        if final.exists():
            shutil.copymode(final, scratch)
        scratch.replace(final)
