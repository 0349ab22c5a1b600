"""The intermediate representation of an objective function, and its analyses."""
