"""The gradient checker beside its peers: on planted bugs, and on code that we did not write."""
