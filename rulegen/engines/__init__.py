"""Engines: the databases and interpreters that emitted code runs on."""
