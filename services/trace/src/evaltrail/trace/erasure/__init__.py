"""Finding a text in spans and scores, and erasing traces and scores."""
