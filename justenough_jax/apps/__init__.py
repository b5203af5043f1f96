"""The applications that people run: the command, its models, the playground and the homework."""
