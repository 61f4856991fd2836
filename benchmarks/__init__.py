"""Speed, memory and accuracy, each beside its peer or target. Run: python start.py benchmark."""
