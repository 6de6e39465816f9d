"""Molds as arrays of nodes: their canonical form, edits, growth, screening and breeding."""
