"""Slash commands in a pull request's conversation and review threads."""
