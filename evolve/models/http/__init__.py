"""Requests to a server: connections, streams, retries, rate limits and outages."""
