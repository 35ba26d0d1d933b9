"""Users' own models and losses: exporting them, checking the result against PyTorch, and storing it for the program."""
