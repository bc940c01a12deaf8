"""Rewrites that never change an answer: one file a pass, and the pipeline that orders them."""
