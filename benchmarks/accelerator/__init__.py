"""Check and time the package on an accelerator, with no `make`, no network and little time."""
