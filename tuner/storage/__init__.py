"""The study database: all SQL, and the migrations of its format."""
