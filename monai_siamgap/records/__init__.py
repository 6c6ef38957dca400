"""What is known of a film and its knees, as frozen records; and the rules for ids, dates and sides in names."""
