"""The uncertainty of a subtracted glitch, and the inner product that marginalizes over it."""
