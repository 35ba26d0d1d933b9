"""lockstep: a fast, exact training engine. This package carries the native program."""
