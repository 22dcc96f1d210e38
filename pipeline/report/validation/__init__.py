"""What `afa evaluate` shows: a page for a committee, and a summary for the terminal."""
