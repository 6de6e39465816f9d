"""The search for one form whose constants may differ from group to group."""
