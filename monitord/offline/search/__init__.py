"""Query by example: every place in recordings or archives that is like a clip, best first."""
