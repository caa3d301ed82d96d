"""GitHub's API and webhooks, one module a resource."""
