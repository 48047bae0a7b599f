"""A scorer that selects the threshold nearest to Otsu's threshold of the weighted image.

See Otsu (1979), IEEE Trans. Syst. Man Cybern. 9, 62.
"""

from skimage.filters import threshold_otsu

from gwtk.core import Candidate, Component, MaskScorer


class Otsu(Component, MaskScorer):
    def score(self, candidate: Candidate) -> float:
        return -abs(candidate.threshold - float(threshold_otsu(candidate.weighted.values)))
