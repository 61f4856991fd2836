"""The slow quantities, such as the bias and the pressure."""
