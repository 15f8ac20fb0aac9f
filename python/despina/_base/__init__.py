"""What every other layer uses: errors, messages, and the source of a function."""
