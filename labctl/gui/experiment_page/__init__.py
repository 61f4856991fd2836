"""On the Experiment page, the user chooses, fills in, runs and watches an experiment."""
