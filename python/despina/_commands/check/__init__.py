"""`despina check`: runs a program with checks for races and overruns."""
