"""Finding the settings that solve a problem reliably in the fewest evaluations."""
