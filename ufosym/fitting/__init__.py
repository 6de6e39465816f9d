"""Fitting a given formula to a table: the data, the likelihoods, local and global fits, and the front."""
