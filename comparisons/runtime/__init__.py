"""How numerical work is compiled, and run on several cores."""
