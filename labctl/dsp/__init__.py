"""Drive synthesis and demodulation on one integer timeline of samples.

All modules but `filter_design` load Numba, so they are imported only where they are needed.
"""
