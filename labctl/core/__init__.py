"""Units, errors, and the plain types that cross layers: steps, events, results and plots."""
