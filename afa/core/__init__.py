"""What every layer shares: the schema, prices, the acquisition loop and saved parts."""
