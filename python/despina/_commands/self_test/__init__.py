"""The self-tests of the fast paths that have only been simulated. See _compile/verdicts.py."""
