"""Records a step as a program of kernel calls, plans it, and replays it. Private."""
