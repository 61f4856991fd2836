"""The bench file, and its templates."""
