"""The packaged system that enroll, verify, recognize and explain run."""
