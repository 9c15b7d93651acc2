"""Small logs whose true values are known. `datasets/make_samples.py` writes them."""

from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent
NAMES = ("healthy", "exploding", "missing_support")


def read_sample(name: str) -> pd.DataFrame:
    """A shipped log. Its `attrs` hold its `description`, the `truth`, and the `target` and `behavior` tables."""
    if name not in NAMES:
        raise ValueError(f"There is no sample {name!r}. The samples are: {', '.join(NAMES)}.")
    return pd.read_parquet(FOLDER / f"{name}.parquet")
