"""Comparing two versions of many files: two folders, or two commits."""
