"""The candidates for a policy, what each is tuned for, and the choice among them."""
