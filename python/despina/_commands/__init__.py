"""The small commands of the command line, and what those that run a program share."""
