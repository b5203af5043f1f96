"""A model as the command keeps it: how to read the columns, the classifier, and the labels."""
