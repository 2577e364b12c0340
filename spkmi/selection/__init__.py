"""Feature selection: mutual information estimates, feature rankings, and projections as controls."""
