"""The page on which a bench is chosen, edited, connected and worked by hand."""
