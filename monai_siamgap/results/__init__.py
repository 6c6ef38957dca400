"""A folder of results, which follows its input and survives a kill."""
