"""The terms that a model may gain, and the banks that hold their values."""
