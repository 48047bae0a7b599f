"""The ranking statistic of Allene et al. (arXiv:2606.11595), inferred from their text without its equations."""

import numpy as np
from pydantic import Field

from gwtk.core import Candidate, Component, MaskScorer
from gwtk.core import Options as BaseOptions


class Eta(Component, MaskScorer):
    """eta = eta_in * eta_min * eta_diff, from the saliency values inside and outside the mask.

    eta_in is the fraction of the total saliency that is inside, eta_min is one minus the intersection of the two
    normalized histograms, and eta_diff is the mean inside minus the mean outside.
    """

    class Options(BaseOptions):
        bins: int = Field(50, ge=2, le=10_000)
        """Number of histogram bins over [0, 1]."""

    def score(self, candidate: Candidate) -> float:
        saliency = candidate.saliency.values
        inside, outside = saliency[candidate.inside], saliency[~candidate.inside]
        if not inside.any() or not outside.size:
            return 0.0
        bin_count = self.options.bins
        p_in, p_out = (
            np.bincount(np.minimum(values * bin_count, bin_count - 1).astype(int), minlength=bin_count) / values.size
            for values in (inside, outside)
        )
        eta_in = inside.sum() / saliency.sum()
        eta_min = 1 - np.minimum(p_in, p_out).sum()
        eta_diff = inside.mean() - outside.mean()
        return float(eta_in * eta_min * eta_diff)
