"""The run table and the atlas, with their file formats."""
