"""The demo, and the local stand-ins for GitHub and Jira that it shares with the tests."""
