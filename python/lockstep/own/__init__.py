"""Users' own modules: checking them, and storing them as TorchScript for the program."""
