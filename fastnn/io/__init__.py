"""Saving, loading and exchange."""
