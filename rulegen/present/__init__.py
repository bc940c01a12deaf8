"""Paragraphs and tables for people to read."""
