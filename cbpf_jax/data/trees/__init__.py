"""Folders and archives as lists of files, and what their names and layout mean."""
