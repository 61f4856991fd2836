"""Forms, made from the fields that an experiment declares."""
