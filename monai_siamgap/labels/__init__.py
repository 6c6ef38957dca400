"""Label tables and readings, and which knee each of their rows is about."""
