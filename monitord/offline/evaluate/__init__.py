"""Score a detector against labels."""
