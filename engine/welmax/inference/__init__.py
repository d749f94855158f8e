"""What a rule is worth, and how sure that is."""
