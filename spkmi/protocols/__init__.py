"""From a user's data to background, enrolment and test sets and their trials."""
