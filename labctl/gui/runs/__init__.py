"""The page on which earlier runs are found, compared and taken up again."""
