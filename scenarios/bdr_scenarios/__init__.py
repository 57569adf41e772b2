"""The public scenarios and the schema of scenario files."""
