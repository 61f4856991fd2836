"""Models of a table of designs or parts, and the studies made on them. See docs/studies.md.

`networks`, and the modules that import it, load torch.
"""
