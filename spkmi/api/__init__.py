"""The public Python names: argument validation and result types."""
