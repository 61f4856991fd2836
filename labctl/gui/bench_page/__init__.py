"""On the Bench page, the user chooses, edits and connects a bench, and sets it by hand."""
