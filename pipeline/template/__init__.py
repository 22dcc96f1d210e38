"""The files that every workspace gets. They link to the checkout's; a wheel holds copies."""
