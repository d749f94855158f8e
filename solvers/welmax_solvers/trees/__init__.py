"""Exact search for policy trees."""
