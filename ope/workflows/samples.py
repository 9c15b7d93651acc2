"""The shipped logs, with their policies and true values."""

from ope.display import Frame
from ope.policies import TabularPolicy
from ope_datasets.samples import read_sample


class SampleLog(Frame):
    """A log that knows its answer. It has `target_prob`, so it goes into `ope.evaluate` as it is."""

    @property
    def description(self) -> str:
        """What the log shows, in words."""
        return str(self.attrs["description"])

    @property
    def truth(self) -> float:
        """The target's exact value, undiscounted."""
        return float(self.attrs["truth"])

    @property
    def target(self) -> TabularPolicy:
        """The policy to evaluate."""
        return TabularPolicy(self.attrs["target"])

    @property
    def behavior(self) -> TabularPolicy:
        """The policy that wrote the log."""
        return TabularPolicy(self.attrs["behavior"])


def load_sample(name: str = "healthy") -> SampleLog:
    """The log "healthy", "exploding" or "missing_support": a frame with `.truth`, `.target` and `.behavior`.

    Example:
        >>> import ope
        >>> logs = ope.load_sample("healthy")
        >>> print(*logs.columns)
        episode step obs action reward next_obs terminated truncated behavior_prob target_prob
        >>> round(logs.truth, 2), round(ope.evaluate(logs).best.value, 2)
        (0.83, 0.83)
    """
    logs = read_sample(name)
    sample = SampleLog(logs)
    sample.attrs = logs.attrs
    return sample
