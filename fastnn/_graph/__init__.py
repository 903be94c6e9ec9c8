"""Symbols, the recording of ops on them, and reverse-mode differentiation."""
