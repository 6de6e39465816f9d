"""What a search minimises: its sample of the rows, the score, and the limits on a formula."""
