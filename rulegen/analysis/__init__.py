"""What can be said about rules without changing them: listings, gaps and differences."""
