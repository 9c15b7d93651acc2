"""The functions that need a log in memory take it in any form that `evaluate` does."""

import pandas as pd
import polars as pl
import pytest
from logs import coin_log

import ope

CALLS = {
    "row_weights": ope.row_weights,
    "resample_episodes": lambda logs, **options: ope.resample_episodes(logs, **options).logs[["step", "reward"]],
    "drop_unfinished": lambda logs, **options: ope.drop_unfinished(logs, **options)[["step", "reward"]],
    "fit_behavior": lambda logs, **options: ope.fit_behavior(logs, **options).calibration,
}


@pytest.mark.parametrize("form", [pl.read_parquet, str, lambda path: (path,)])
@pytest.mark.parametrize("name", CALLS)
def test_any_form_gives_what_the_frame_does(name, form, tmp_path):
    logs = coin_log([3] * 40).assign(obs=0, terminated=lambda log: log.step == 2).rename(columns={"episode": "stay"})
    logs.to_parquet(path := tmp_path / "log.parquet")
    found, expected = (CALLS[name](each, columns={"episode": "stay"}) for each in (form(path), logs))
    pd.testing.assert_frame_equal(found, expected)
