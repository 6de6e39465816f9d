"""Learning the neurons of functional networks from data."""
