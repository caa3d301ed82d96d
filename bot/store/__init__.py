"""What Locksight keeps: the database with its audit log, and the analysis cache."""
