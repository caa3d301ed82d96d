"""Durable background work on DBOS. A job may run twice, so each must be harmless to repeat."""
