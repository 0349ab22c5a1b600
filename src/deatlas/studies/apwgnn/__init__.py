"""The apwgnn study."""
