"""Git, through its command line. Nothing here checks out or runs the code under review."""
