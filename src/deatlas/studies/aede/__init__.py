"""The aede study."""
