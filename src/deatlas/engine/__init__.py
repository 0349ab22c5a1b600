"""From an experiment to its run table, through a store of shards."""
