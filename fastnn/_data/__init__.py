"""The arrays that users bring: checked once, and then read a batch at a time."""
