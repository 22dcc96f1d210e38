"""Images, bought patch by patch."""
