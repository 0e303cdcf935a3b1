"""Features that cut a long recording into clips."""
