"""The default reconstructor: a glitch as a sparse sum of amplitude- and frequency-modulated waveforms."""
