"""What every layer uses: errors, validation, files, fingerprints and progress."""
