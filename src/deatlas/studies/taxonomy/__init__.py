"""The taxonomy study."""
