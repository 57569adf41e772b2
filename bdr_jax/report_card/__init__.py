"""One agent on the whole suite, beside the ladder, as a web page."""
