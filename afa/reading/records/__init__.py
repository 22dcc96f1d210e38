"""Records as hospitals export them: a table of cases, and a row per result."""
