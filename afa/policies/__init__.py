"""Policies that need no network of their own."""
