import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ope.engines.keys import Unit
from ope.engines.parts import gathered
from ope.engines.streaming import Streamed


@settings(max_examples=80)
@given(
    st.lists(st.lists(st.integers(0, 3), max_size=6), min_size=1, max_size=6).filter(lambda pieces: any(pieces)),
    st.integers(0, 3),
    st.sampled_from([int, str, lambda label: label / 4]),
)
def test_every_row_is_in_one_part_with_all_of_its_episode(labels, drift, spell):
    frames, rows = [], 0
    for piece, own in enumerate(labels):
        episodes = [spell(label + drift * piece) for label in own]
        frames.append(pd.DataFrame({"episode": episodes}, pd.RangeIndex(rows, rows := rows + len(own))))
    pieces = gathered(Streamed(lambda _: iter(frames), len(frames), rows, 4), [Unit(("episode",))], {})
    parts = pieces.reduce(lambda frame: [frame])
    assert sorted(row for part in parts for row in part.index) == list(range(rows))
    found = [label for part in parts for label in set(part.episode)]
    assert len(found) == len(set(found))


@pytest.mark.parametrize("kind", ["int32", "uint64", "float64", "Int64", "category", "int64[pyarrow]"])
def test_a_number_has_one_key_whatever_its_type(kind):
    assert Unit(("id",)).keys(pd.DataFrame({"id": [7, 0, 7]}).astype(kind)).tolist() == [7, 0, 7]


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_text_has_one_key_whatever_its_type(kind):
    frame = pd.DataFrame({"id": ["a", "b", None]})
    np.testing.assert_array_equal(Unit(("id",)).keys(frame.astype(kind)), Unit(("id",)).keys(frame))
