"""Triggers, who gets them, and how well they work."""
