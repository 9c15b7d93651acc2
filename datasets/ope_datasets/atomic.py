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
    if final.exists() and not (final.is_file() or final.is_dir()):
        raise OSError(f"Cannot write {str(path)!r}: it is a device or a pipe, which would be replaced. Name a file.")
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=final.parent) as folder:
        scratch = Path(folder, final.name)
        yield scratch
        if scratch.is_file():
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())  # or a crash could leave the name with no content
        if final.exists():
            shutil.copymode(final, scratch)
        scratch.replace(final)
