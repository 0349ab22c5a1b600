"""Users' own optimisers. See docs/own-optimizer.md."""
