"""The only code that reads data: embedded sets, named sets and users' files."""
