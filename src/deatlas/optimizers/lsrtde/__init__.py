"""L-SRTDE, and its variants with an autoencoder."""
