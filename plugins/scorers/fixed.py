"""A scorer that selects the same threshold for every glitch."""

from pydantic import Field

from gwtk.core import Candidate, Component, MaskScorer
from gwtk.core import Options as BaseOptions


class FixedThresholdScorer(Component, MaskScorer):
    class Options(BaseOptions):
        level: float = Field(0.2, gt=0, lt=1)
        """Target threshold. The nearest value in mask.thresholds is selected."""

    def score(self, candidate: Candidate) -> float:
        return -abs(candidate.threshold - float(self.options.level))
